// Atrophy growth on the Box-Cox scale, with every patient's and eye's effects integrated out:
//
//   z = level + mu x'b + (rate + x'b) t + pace ((p0 + p1 t) + (e0 + e1 t)) + noise
//   z = (area^lambda - 1) / lambda,   pace = (rate + x'b) / rate
//
// p is the patient's effect and e the eye's; p1 = e1 = 0 without a random slope. mu is the
// mean disease age at entry. Areas arrive divided by their geometric mean, x standardised
// and t in years, so `rate` is the typical lesion's proportional growth per year.
//
// As b nears 0, mu can run to either infinity at no cost. So the program works in polar
// coordinates, b = effects cos(angle) and mu = span tan(angle), which have no such ridge.
//
// Starting Stan costs more than a small fit, so one run holds several independent `fits`:
// points of the lambda grid, or bootstrap samples.
functions {
  #include eyes.stanfunctions
  #include growth.stanfunctions
}
data {
  // The eyes, ordered as eyes.stanfunctions describes, and their visits, eye after eye.
  int<lower=1> eyes;
  int<lower=0> pairs;
  array[eyes] int<lower=1> visits;
  matrix[eyes, 3] design;
  int<lower=1> all_visits; // Stan would work out a size of sum(visits) anew for each value read.
  vector[all_visits] log_area;
  vector[all_visits] contrast;
  int<lower=0> columns;
  matrix[columns, eyes] covariates;
  real<lower=0> span;
  int<lower=0, upper=1> random_slope;
  
  // A fit's parameters are its origin + basis * moves. A row of zeros in the basis holds a
  // parameter fixed, and a basis that whitens the likelihood lets all fits converge together.
  int<lower=1> fits;
  int<lower=1> free;
  array[fits] vector[11 + columns] origin;
  matrix[11 + columns, free] basis;
  // Evaluated `singly`, a point is the moves of one fit and that fit's `number`. The memory
  // for gradients is then that of one fit, however many there are.
  int<lower=0, upper=1> singly;
  vector[(singly ? 1 : fits) * free] floors;
  
  // How many times each patient was drawn, in a bootstrap sample. Samples share a fixed lambda.
  int<lower=0, upper=1> resampled;
  array[resampled * fits] vector[eyes - pairs] weights;
  // One step of the paper's iteration: pace = 1 + x'working is held at its last estimate.
  // `effects` is then b itself, and `angle` the free coefficient of the working covariate.
  int<lower=0, upper=1> iterated;
  array[iterated * fits] vector[columns] working;
  int<lower=0, upper=1> use_prior;
}
transformed data {
  int lambda_fixed = dot_self(basis[1]) == 0;
  vector[eyes - pairs] patient_visits = cluster_sums(to_vector(visits), pairs);
  vector[eyes - pairs] patient_log_area = cluster_sums(
                                                       reduce_eyes(log_area, contrast, visits)[ : , 1]
                                                       .* design[ : , 1], pairs);
  array[lambda_fixed * (resampled ? 1 : fits)] matrix[eyes, 3] reduced_once;
  for (r in 1 : size(reduced_once)) {
    reduced_once[r] = reduce_box_cox(log_area, origin[r, 1], contrast, visits);
  }
}
parameters {
  vector<lower=floors>[rows(floors)] moves;
  vector[singly] number;
}
transformed parameters {
  real log_likelihood = 0;
  real log_prior = 0;
  for (r in 1 : fits) {
    if (singly && number[1] != r) {
      continue;
    }
    int before = singly ? 0 : (r - 1) * free;
    vector[11 + columns] point = origin[r] + basis * segment(moves, before + 1, free);
    real lambda = point[1];
    real level = point[2];
    real rate = point[3];
    real log_noise = point[4];
    real angle = point[5];
    vector[3] eye = point[6 : 8]; // Cholesky factors: level, slope with level, slope alone.
    vector[3] patient = point[9 : 11];
    vector[columns] effects = point[12 : ];
    
    log_prior += normal_lpdf(lambda | 0.5, 1) + normal_lpdf(level | 0, 2.5)
                 + normal_lpdf(rate | 0, 1) + normal_lpdf(log_noise | -2, 2)
                 + normal_lpdf(angle | 0.5, 0.4) + normal_lpdf(effects | 0, 0.25)
                 + student_t_lpdf([eye[1], patient[1]] | 3, 0, 1)
                 + student_t_lpdf(append_row(eye[2 : ], patient[2 : ]) | 3, 0, 0.25);
    
    vector[eyes] levels = rep_vector(level, eyes);
    vector[eyes] rates = rep_vector(rate, eyes);
    vector[eyes] pace = ones_vector(eyes);
    if (columns > 0) {
      vector[eyes] score = (effects' * covariates)';
      if (iterated) {
        vector[eyes] held = (working[r]' * covariates)';
        levels += angle * (held / fmax(norm2(working[r]), 1e-12));
        rates += score;
        pace += held;
      } else {
        levels += span * sin(angle) * score;
        rates += cos(angle) * score;
        pace = rates / rate;
      }
    }
    
    matrix[eyes, 3] reduced;
    if (lambda_fixed) {
      reduced = reduced_once[resampled ? 1 : r];
    } else {
      reduced = reduce_box_cox(log_area, lambda, contrast, visits);
    }
    real precision = exp(-log_noise);
    matrix[eyes, 2] e = precision * reduced_residuals(design, reduced[ : , 1 : 2], levels, rates);
    vector[eyes - pairs] deviance = square(precision) * cluster_sums(reduced[ : , 3], pairs);
    if (random_slope) {
      deviance += line_deviance(e, design, pace, precision * eye, precision * patient, pairs);
    } else {
      deviance += level_deviance(e, pace .* design[ : , 1], precision * eye[1],
                                 precision * patient[1], pairs);
    }
    
    // dz / d area = area^(lambda - 1), so the Jacobian adds (lambda - 1) log(area) per visit.
    vector[eyes - pairs] drawn = resampled ? weights[r] : ones_vector(eyes - pairs);
    log_likelihood += (lambda - 1) * dot_product(drawn, patient_log_area)
                      - (log_noise + 0.5 * log(2 * pi())) * dot_product(drawn, patient_visits)
                      - 0.5 * dot_product(drawn, deviance);
  }
}
model {
  target += log_likelihood;
  if (use_prior) {
    target += log_prior;
  }
}
generated quantities {
  real log_density = log_likelihood + (use_prior ? log_prior : 0);
}

