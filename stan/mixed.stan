// The mixed model, with every patient's and eye's effects integrated out:
//
//   y = Z (mean + covariates' effects + (p + b) / sqrt(w)) + X visit_effects + noise / sqrt(v)
//
// Z has a column for each effect: 1 for the level, t for the slope, and any others. p is the
// patient's effect and b the eye's, whose slope is normal or skewed. Each cluster has one
// w ~ Gamma(tail_df / 2, tail_df / 2) under Student effects, and one
// v ~ Gamma(noise_df / 2, noise_df / 2) under varying noise; otherwise they are 1.
// Fellow eyes' noises on one day correlate by same_day_share.
// docs/likelihood.md derives the likelihood.
// y and all columns arrive standardised, with y signed so that lower is worse.
functions {
  #include normal.stanfunctions
  #include trapezoid.stanfunctions
  #include elliptical.stanfunctions
  #include skew.stanfunctions
  #include skewed.stanfunctions
  #include blocks.stanfunctions
  
  /** The Cholesky factor of a covariance, from scales and canonical partial correlations. */
  matrix covariance_factor(vector scales, vector partials) {
    int size = rows(scales);
    matrix[size, size] result = rep_matrix(0, size, size);
    int at = 0;
    for (i in 1 : size) {
      real left = scales[i];
      for (j in 1 : (i - 1)) {
        at += 1;
        result[i, j] = left * partials[at];
        left *= sqrt(1 - square(partials[at]));
      }
      result[i, i] = left;
    }
    return result;
  }
  
  /** The lower triangle of a symmetric matrix. */
  vector packed(matrix symmetric) {
    vector[packed_length(rows(symmetric))] result;
    for (i in 1 : rows(symmetric)) {
      result[(packed_length(i - 1) + 1) : packed_length(i)] = symmetric[ : i, i];
    }
    return result;
  }
}
data {
  int<lower=1, upper=4> family; // gaussian, student, loggamma, sech
  int<lower=0, upper=1> varying;
  int<lower=0, upper=1> same_day;
  int<lower=2> effects;
  int<lower=0, upper=effects> shared_effects; // The first effects, which the patient has too.
  
  // A per-eye coefficient moves one effect, by one column. Column 1 is the constant.
  int<lower=0> eye_columns;
  int<lower=effects> eye_terms;
  array[eye_terms] int<lower=1, upper=effects> term_effect;
  array[eye_terms] int<lower=1, upper=1 + eye_columns> term_column;
  int<lower=0> visit_columns;
  // How finely the data fix each coefficient, against the level. They speed the search.
  vector<lower=0>[eye_terms + visit_columns] steps;
  
  // The clusters, in blocks that blocks.stanfunctions reads.
  int<lower=1> blocks;
  array[blocks, 4] int<lower=1> shapes;
  array[blocks] int<lower=1> lengths;
  int<lower=1> total_length; // Stan would work out a size of sum(lengths) anew for each element.
  array[total_length] real numbers;
  int<lower=1> clusters;
  vector<lower=0>[clusters] visits;
  vector<lower=0>[clusters] shared_days;
  
  // For a subsample of a registry: the clusters that each of a block's stands for, which `visits`
  // and `shared_days` include, and a correction that is linear in the natural parameters.
  vector<lower=0>[blocks] block_weights;
  int<lower=0> corrected; // 0, or the number of parameters
  vector[corrected] correction_origin;
  vector[corrected] correction_gradient;
  real<lower=0> correction_limit;
  
  int<lower=0, upper=1> use_prior;
  real<lower=0> prior_coefficient_sd;
  real<lower=0> prior_scale;
  real<lower=0> prior_correlation;
  real<lower=0> prior_df_shape;
  real<lower=0> prior_df_rate;
  real<lower=0> prior_skew_sd;
  real<lower=1> min_tail_df;
  real<lower=min_tail_df> max_df;
  real<lower=0, upper=1> max_share;
  vector[2] skew_limits;
  int<lower=0, upper=1> pointwise; // Also report each cluster's log-likelihood.
}
transformed data {
  int partials = packed_length(effects - 1);
  int shared_partials = packed_length(shared_effects - 1);
  int longest = max(lengths);
  array[blocks, longest] real block_numbers;
  array[blocks, 9] int block_sizes;
  for (k in 1 : blocks) {
    block_numbers[k] = append_array(segment(numbers, sum(lengths[ : (k - 1)]) + 1, lengths[k]),
                                    zeros_array(longest - lengths[k]));
    block_sizes[k] = append_array(shapes[k],
                                  {effects, eye_columns, visit_columns, family, pointwise});
  }
  // Under the LKJ prior, a partial correlation given j - 1 effects has density (1 - r^2)^power.
  vector[partials + shared_partials] lkj_power;
  {
    int at = 0;
    for (size in {effects, shared_effects}) {
      for (i in 2 : size) {
        for (j in 1 : (i - 1)) {
          at += 1;
          lkj_power[at] = prior_correlation - 1 + (size - 1 - j) / 2.0;
        }
      }
    }
  }
}
parameters {
  vector<multiplier=steps>[eye_terms + visit_columns] coefficients;
  // The eye's, and then the patient's.
  vector<lower=0>[effects + shared_effects] scales;
  vector<lower=-1, upper=1>[partials + shared_partials] correlations;
  real<lower=0> noise_scale;
  vector<lower=-max_share, upper=max_share>[same_day] same_day_share;
  vector<lower=min_tail_df, upper=max_df>[family == 2] tail_df;
  vector<lower=1, upper=max_df>[varying] noise_df;
  // 1 / sqrt(k) for loggamma, where 0 is the Gaussian model; C / (B + C) for sech.
  vector<lower=skew_limits[1], upper=skew_limits[2]>[family > 2] skew;
}
transformed parameters {
  real log_prior = normal_lpdf(coefficients | 0, prior_coefficient_sd)
                   + student_t_lpdf(scales | 3, 0, prior_scale)
                   + student_t_lpdf(noise_scale | 3, 0, prior_scale)
                   + dot_product(lkj_power, log1p(1e-15 - square(correlations)))
                   + gamma_lpdf(tail_df | prior_df_shape, prior_df_rate)
                   + gamma_lpdf(noise_df | prior_df_shape, prior_df_rate)
                   + (family == 4 ? beta_lpdf(skew | 2, 2) : normal_lpdf(skew | 0, prior_skew_sd));
  real log_likelihood;
  vector[pointwise * clusters] cluster_log_likelihood;
  vector[corrected] natural;
  {
    // From here on everything is in units of the noise scale.
    matrix[effects, 1 + eye_columns] means = rep_matrix(0, effects, 1 + eye_columns);
    for (k in 1 : eye_terms) {
      means[term_effect[k], term_column[k]] = coefficients[k] / noise_scale;
    }
    vector[1 + visit_columns] mix = append_row(1, -tail(coefficients, visit_columns)) / noise_scale;
    matrix[effects, effects] eye = covariance_factor(head(scales, effects) / noise_scale,
                                     head(correlations, partials));
    matrix[effects, effects] patient = rep_matrix(0, effects, effects);
    if (shared_effects > 0) {
      patient[ : shared_effects,  : shared_effects] = covariance_factor(
                                                        tail(scales, shared_effects) / noise_scale,
                                                        tail(correlations, shared_partials));
    }
    if (corrected > 0) {
      vector[effects + partials + shared_effects + shared_partials] covariances;
      covariances = square(noise_scale)
                    * append_row(packed(tcrossprod(eye)),
                                 head(packed(tcrossprod(patient)),
                                      shared_effects + shared_partials));
      // The skewness, roughly so for loggamma. Like the likelihood, it levels off at the limits.
      vector[rows(skew)] skewness = 2
                                    * (family == 4 ? cos(pi() * skew)
                                       : tanh(0.5 * skew + 0.15 * square(skew)));
      natural = append_row(append_row(coefficients, covariances),
                           append_row(append_row(noise_scale, same_day_share),
                                      append_row(inv(append_row(tail_df, noise_df)), skewness)));
    }
    // The skewed variable is the part of the slope that the level does not explain.
    vector[effects] skewed = eye[ : , 2];
    if (family > 2) {
      eye[ : , 2] = zeros_vector(effects);
    }
    real share = sum(same_day_share);
    real shape = family == 3 ? inv_square(skew[1]) : sum(skew);
    vector[4] scalars = [sum(tail_df) / 2, sum(noise_df) / 2, shape, share]';
    matrix[effects, 2 * effects + 2 + eye_columns] by_effect;
    by_effect = append_col(append_col(tcrossprod(eye), tcrossprod(patient)),
                           append_col(skewed, means));
    vector[pointwise ? clusters : blocks] parts;
    parts = map_rect(block_job, append_row(append_row(scalars, mix), to_vector(by_effect)),
                     rep_array(zeros_vector(0), blocks), block_numbers, block_sizes);
    
    real per_visit = log(noise_scale) + 0.5 * log(2 * pi());
    real per_shared_day = 0.5 * log1m(square(share));
    log_likelihood = (pointwise ? sum(parts) : dot_product(block_weights, parts))
                     - sum(visits) * per_visit - sum(shared_days) * per_shared_day;
    if (corrected > 0) {
      // Far from its origin the correction levels off, so that the posterior stays proper.
      real linear = dot_product(correction_gradient, natural - correction_origin);
      log_likelihood += correction_limit * tanh(linear / correction_limit);
    }
    if (pointwise) {
      cluster_log_likelihood = parts - visits * per_visit - shared_days * per_shared_day;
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
  vector[pointwise * clusters] by_cluster = cluster_log_likelihood;
  vector[corrected] natural_parameters = natural;
}

