// Behning's model of atrophy growth, with every patient's and eye's effects integrated out:
//
//   z = level + mu x'b + (rate + x'b) t + relative_rate ((p0 + p1 t) + (e0 + e1 t)) + noise
//   z = (area^lambda - 1) / lambda,   relative_rate = (rate + x'b) / rate
//
// p is the patient's effect and e the eye's; p1 = e1 = 0 without a random slope. mu is the
// mean disease age at entry. Areas arrive divided by their geometric mean, x standardised
// and t in years, so `rate` is the typical lesion's proportional growth per year.
//
// As b nears 0, mu can run to either infinity at no cost. So the program works in polar
// coordinates, b = effects cos(angle) and mu = span tan(angle), which have no such ridge.
functions {
  #include normal.stanfunctions
  #include growth.stanfunctions
}
data {
  // The eyes, ordered as growth.stanfunctions describes, and their visits, eye after eye.
  int<lower=1> eyes;
  int<lower=0> pairs;
  array[eyes] int<lower=1> visits;
  int<lower=1> all_visits; // Stan would work out a size of sum(visits) anew for each value read.
  vector[all_visits] log_area;
  vector[all_visits] years;
  int<lower=0> columns;
  matrix[eyes, columns] covariates;
  real<lower=0> span;
  int<lower=0, upper=1> random_slope;
  int<lower=0, upper=1> estimate_lambda;
  real fixed_lambda;
  int<lower=0, upper=1> use_prior;
  // 0 for the posterior. For maximum likelihood it is minus infinity: a scale may then take
  // either sign, so that a variance of zero is no boundary.
  real least_scale;
  real<lower=0> rate_step; // How finely the data fix a rate. It speeds the search.
  
  // Starting Stan costs more than a small fit, so one run may serve several refits.
  int<lower=1> refits;
  // In a bootstrap sample, how many times each patient was drawn.
  int<lower=0, upper=1> resampled;
  array[resampled * refits] vector[eyes - pairs] weights;
  // In one step of the paper's iteration, relative_rate = 1 + x'working is held at its last
  // estimate. `effects` is then b itself, and `angle` the coefficient of the working covariate.
  int<lower=0, upper=1> iterated;
  array[iterated * refits] vector[columns] working;
}
transformed data {
  int levels = 1 + (pairs > 0); // The eye, and the patient if any has two.
  int per_eye = 1 + random_slope;
  matrix[eyes, 3] times = append_col(to_vector(visits), eye_sums(years, years, visits)[ : ,  : 2]);
  matrix[eyes, 3] fixed_sums = box_cox_sums(log_area, fixed_lambda, years, visits);
  vector[eyes - pairs] patient_visits = patient_sums(times[ : , 1], pairs);
  vector[eyes - pairs] patient_log_area;
  patient_log_area = patient_sums(eye_sums(log_area, years, visits)[ : , 1], pairs);
}
parameters {
  vector[estimate_lambda] lambda;
  real level;
  real<multiplier=rate_step> rate;
  real log_noise;
  vector[columns > 0] angle;
  vector<multiplier=rate_step>[columns] effects;
  // The Cholesky factor of the eye's effects, and then of the patient's.
  vector<lower=least_scale>[levels] level_scale;
  vector<multiplier=rate_step>[random_slope * levels] slope_with_level;
  vector<lower=least_scale>[random_slope * levels] slope_scale;
  // Not estimated: among several refits, the one that this point belongs to.
  vector[refits > 1] refit_number;
}
transformed parameters {
  real log_prior = normal_lpdf(lambda | 0.5, 1) + normal_lpdf(level | 0, 2.5)
                   + normal_lpdf(rate | 0, 1) + normal_lpdf(log_noise | -2, 2)
                   + normal_lpdf(angle | 0.5, 0.4) + normal_lpdf(effects | 0, 0.25)
                   + student_t_lpdf(level_scale | 3, 0, 1)
                   + student_t_lpdf(slope_with_level | 3, 0, 0.25)
                   + student_t_lpdf(slope_scale | 3, 0, 0.25);
  real log_likelihood;
  {
    int refit = 1;
    while (refit < refits && refit < refit_number[1]) {
      refit += 1;
    }
    
    vector[eyes] eye_level = rep_vector(level, eyes);
    vector[eyes] eye_rate = rep_vector(rate, eyes);
    vector[eyes] relative_rate = ones_vector(eyes);
    if (columns > 0 && iterated) {
      relative_rate += covariates * working[refit];
      eye_level += angle[1] * (covariates * working[refit] / fmax(norm2(working[refit]), 1e-12));
      eye_rate += covariates * effects;
    } else if (columns > 0) {
      vector[eyes] score = covariates * effects;
      eye_level += span * sin(angle[1]) * score;
      eye_rate += cos(angle[1]) * score;
      relative_rate = eye_rate / rate;
    }
    
    array[2] matrix[per_eye, per_eye] covariance = rep_array(rep_matrix(0, per_eye, per_eye), 2);
    for (k in 1 : levels) {
      if (random_slope) {
        covariance[k] = tcrossprod([[level_scale[k], 0], [slope_with_level[k], slope_scale[k]]]);
      } else {
        covariance[k, 1, 1] = square(level_scale[k]);
      }
    }
    
    real power = estimate_lambda ? lambda[1] : fixed_lambda;
    matrix[eyes, packed_length(per_eye + 1)] products;
    if (estimate_lambda) {
      products = eye_products(box_cox_sums(log_area, power, years, visits), times, eye_level,
                              eye_rate, relative_rate, per_eye);
    } else {
      products = eye_products(fixed_sums, times, eye_level, eye_rate, relative_rate, per_eye);
    }
    vector[eyes - pairs] deviance;
    deviance = patient_deviances(products, covariance[1], covariance[2], exp(log_noise), pairs);
    
    // dz / d area = area^(lambda - 1), so the Jacobian adds (lambda - 1) log(area) per visit.
    vector[eyes - pairs] drawn = resampled ? weights[refit] : ones_vector(eyes - pairs);
    log_likelihood = (power - 1) * dot_product(drawn, patient_log_area)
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

