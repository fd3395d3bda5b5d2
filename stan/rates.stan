// Rates of progression, with every patient's and eye's effects integrated out:
//
//   y = intercept + slope t + x'level_effects + (x'slope_effects) t + z'visit_effects
//       + ((p0 + p1 t) + (b0 + b1 t)) / sqrt(w) + noise / sqrt(v)
//
// p is the patient's effect and b the eye's, whose slope is normal or skewed. Each
// cluster has one w ~ Gamma(tail_df / 2, tail_df / 2) under Student effects, and one
// v ~ Gamma(noise_df / 2, noise_df / 2) under varying noise; otherwise they are 1.
// y, t, x and z arrive standardised, with y signed so that lower is worse.
functions {
  #include eyes.stanfunctions
  #include trapezoid.stanfunctions
  #include elliptical.stanfunctions
  #include skew.stanfunctions
  #include skewed.stanfunctions
  #include clusters.stanfunctions
}
data {
  int<lower=1, upper=4> family; // gaussian, student, loggamma, sech
  int<lower=0, upper=1> nested;
  int<lower=0, upper=1> varying;
  real<lower=1> fineness;
  
  // The eyes, reduced and ordered as eyes.stanfunctions describes.
  int<lower=1> eyes;
  int<lower=0> pairs;
  array[eyes] int<lower=1> visits;
  matrix[eyes, 3] design;
  matrix[eyes, 2] projected;
  vector[eyes] within;
  int<lower=0> eye_columns;
  matrix[eye_columns, eyes] eye_covariates;
  
  // Visit covariates: Q'z, and the parts of y and z that an eye's own line leaves.
  int<lower=0> visit_columns;
  matrix[visit_columns, 2 * eyes] projected_covariates;
  int<lower=0> leftovers; // Stan would work out a size such as sum(visits) anew for each element.
  vector[leftovers] leftover;
  matrix[visit_columns, leftovers] leftover_covariates;
  
  // How finely the data fix a slope and a visit's effect, against a level. They speed the search.
  real<lower=0> slope_step;
  real<lower=0> visit_step;
  
  int<lower=0, upper=1> use_prior;
  real<lower=0> prior_coefficient_sd;
  real<lower=0> prior_scale;
  real<lower=0> prior_correlation;
  real<lower=0> prior_df_shape;
  real<lower=0> prior_df_rate;
  real<lower=0> prior_skew_sd;
  real<lower=1> min_tail_df;
  real<lower=min_tail_df> max_df;
  vector[2] skew_limits;
  int<lower=0, upper=1> pointwise; // Also report each cluster's log-likelihood.
}
transformed data {
  vector[eyes - pairs] cluster_visits = cluster_sums(to_vector(visits), pairs);
  matrix[eyes, 4] known = append_col(design, to_vector(visits));
  // A skewed cluster's nested integrals take far more memory than the rest.
  int room = min(family > 2 && (nested || varying) ? 16 : 256, 2 * ((eyes + 1) %/% 2));
  int blocks = size(split_into_blocks(eyes, pairs, room));
  array[blocks, 2 + room] int layout = split_into_blocks(eyes, pairs, room);
  array[blocks, 1 + 4 * room] real block_known;
  array[blocks, 3] int block_facts;
  for (k in 1 : blocks) {
    block_known[k] = append_array({fineness}, to_array_1d(known[layout[k, 3 : ]]));
    block_facts[k] = {layout[k, 1], layout[k, 2], family};
  }
}
parameters {
  real intercept;
  real<multiplier=slope_step> slope;
  vector[eye_columns] level_effects;
  vector<multiplier=slope_step>[eye_columns] slope_effects;
  vector<multiplier=visit_step>[visit_columns] visit_effects;
  // One element for the eye, and a second for the patient when nested.
  vector<lower=0>[1 + nested] intercept_scale;
  vector<lower=0>[1 + nested] slope_scale;
  vector<lower=-1, upper=1>[1 + nested] correlation;
  real<lower=0> noise_scale;
  vector<lower=min_tail_df, upper=max_df>[family == 2] tail_df;
  vector<lower=1, upper=max_df>[varying] noise_df;
  // 1 / sqrt(k) for loggamma, where 0 is the Gaussian model; C / (B + C) for sech.
  vector<lower=skew_limits[1], upper=skew_limits[2]>[family > 2] skew;
}
transformed parameters {
  real log_prior = normal_lpdf([intercept, slope] | 0, prior_coefficient_sd)
                   + normal_lpdf(level_effects | 0, prior_coefficient_sd)
                   + normal_lpdf(slope_effects | 0, prior_coefficient_sd)
                   + normal_lpdf(visit_effects | 0, prior_coefficient_sd)
                   + student_t_lpdf(intercept_scale | 3, 0, prior_scale)
                   + student_t_lpdf(slope_scale | 3, 0, prior_scale)
                   + student_t_lpdf(noise_scale | 3, 0, prior_scale)
                   + gamma_lpdf(tail_df | prior_df_shape, prior_df_rate)
                   + gamma_lpdf(noise_df | prior_df_shape, prior_df_rate)
                   + (family == 4 ? beta_lpdf(skew | 2, 2) : normal_lpdf(skew | 0, prior_skew_sd));
  if (prior_correlation != 1) {
    log_prior += (prior_correlation - 1) * sum(log1m(square(correlation)));
  }
  real log_likelihood;
  vector[pointwise * (eyes - pairs)] cluster_log_likelihood;
  {
    vector[eyes] level = rep_vector(intercept, eyes);
    vector[eyes] rate = rep_vector(slope, eyes);
    if (eye_columns > 0) {
      level += (level_effects' * eye_covariates)';
      rate += (slope_effects' * eye_covariates)';
    }
    matrix[eyes, 2] residuals = reduced_residuals(design, projected, level, rate);
    vector[eyes] squares = within;
    if (visit_columns > 0) {
      residuals -= to_matrix(visit_effects' * projected_covariates, eyes, 2);
      squares = eye_squares(leftover - (visit_effects' * leftover_covariates)', visits);
    }
    
    // From here on everything is in units of the noise scale.
    matrix[eyes, 3] own = append_col(residuals / noise_scale, squares / square(noise_scale));
    vector[1 + nested] alone = intercept_scale .* sqrt(1 - square(correlation));
    vector[3 + 3 * nested] factors = to_vector(
                                               [alone', (intercept_scale .* correlation)',
                                                slope_scale'])
                                     / noise_scale;
    real a = sum(tail_df) / 2;
    real b = sum(noise_df) / 2;
    real shape = family == 3 ? inv_square(skew[1]) : sum(skew);
    real per_visit = log(noise_scale) + 0.5 * log(2 * pi());
    if (pointwise) {
      cluster_log_likelihood = cluster_log_likelihoods(own, known, pairs, family, factors[ : 3],
                                 factors[4 : ], a, b, shape, fineness)
                               - cluster_visits * per_visit;
      log_likelihood = sum(cluster_log_likelihood);
    } else {
      array[blocks] vector[3 * room] block_own;
      for (k in 1 : blocks) {
        block_own[k] = to_vector(own[layout[k, 3 : ]]);
      }
      log_likelihood = sum(
                           map_rect(block_job, append_row([a, b, shape]', factors), block_own,
                                    block_known, block_facts))
                       - sum(visits) * per_visit;
    }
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
  vector[pointwise * (eyes - pairs)] by_cluster = cluster_log_likelihood;
}

