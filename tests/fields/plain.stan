// One eye's model with every effect as a parameter, to check expectation propagation against.
data {
  int tests;
  int locations;
  vector[tests] time;
  matrix[tests, locations] values;
  vector[locations] hill;
  matrix[locations, locations] level_root;
  matrix[locations, locations] slope_root;
  vector[5] knots;
  vector[5] log_noise_ratio;
  vector[5] log_slope_ratio;
  vector[4] median; // of the scales of the levels, slopes, noise and general heights
  vector[4] spread;
  real level_shift;
  real slope_shift;
  real scotoma_share;
  real scotoma_depth;
  real fast_share;
  real fast_rate;
  real outlier_share;
  real outlier_sd;
}
transformed data {
  vector[4] width = knots[2 : 5] - knots[1 : 4];
  vector[4] noise_rise = (log_noise_ratio[2 : 5] - log_noise_ratio[1 : 4]) ./ width;
  vector[4] slope_rise = (log_slope_ratio[2 : 5] - log_slope_ratio[1 : 4]) ./ width;
}
parameters {
  vector[4] z_scale;
  vector[locations] smooth;
  vector[locations] deep; // the level if the location has a scotoma
  vector[locations] z_slope;
  vector[locations] z_fast;
  vector[tests] z_height;
}
transformed parameters {
  // The columns are: neither a scotoma nor fast, fast, a scotoma, and both.
  matrix[locations, 4] levels = append_col(rep_matrix(smooth, 2), rep_matrix(deep, 2));
  matrix[locations, 4] slopes;
  matrix[locations, 4] log_joint = rep_matrix(
                                              log(
                                                  to_row_vector(
                                                                [1 - fast_share, fast_share]'
                                                                * [1 - scotoma_share,
                                                                   scotoma_share])),
                                              locations);
  {
    vector[4] scale = median .* exp(spread .* z_scale);
    vector[locations] shared = scale[2] * (slope_root * z_slope - slope_shift);
    for (j in 1 : locations) {
      for (k in 1 : 4) {
        real ratio = exp(
                         log_slope_ratio[1]
                         + dot_product(slope_rise,
                                       fmin(fmax(levels[j, k] - knots[1 : 4], 0), width)));
        slopes[j, k] = ratio * (shared[j] + (k % 2 == 0) * fast_rate * (z_fast[j] - 1));
        for (v in 1 : tests) {
          real mu = levels[j, k] + slopes[j, k] * time[v] + scale[4] * z_height[v];
          real sigma = scale[3]
                       * exp(
                             log_noise_ratio[1]
                             + dot_product(noise_rise, fmin(fmax(mu - knots[1 : 4], 0), width)));
          real wide = hypot(sigma, outlier_sd);
          if (values[v, j] > 0) {
            log_joint[j, k] += log_mix(outlier_share, normal_lpdf(values[v, j] | mu, wide),
                                       normal_lpdf(values[v, j] | mu, sigma));
          } else {
            log_joint[j, k] += log_mix(outlier_share, normal_lcdf(0 | mu, wide),
                                       normal_lcdf(0 | mu, sigma));
          }
        }
      }
    }
  }
}
model {
  real level_scale = median[1] * exp(spread[1] * z_scale[1]);
  target += std_normal_lpdf(
                            mdivide_left_tri_low(level_root,
                              (smooth - hill) / level_scale + level_shift))
            - locations * log(level_scale);
  deep ~ normal(smooth - scotoma_depth, scotoma_depth);
  z_scale ~ std_normal();
  z_slope ~ std_normal();
  z_fast ~ std_normal();
  z_height ~ std_normal();
  for (j in 1 : locations) {
    target += log_sum_exp(log_joint[j]);
  }
}
generated quantities {
  vector[locations] level;
  vector[locations] slope;
  for (j in 1 : locations) {
    int k = categorical_logit_rng(log_joint[j]');
    level[j] = levels[j, k];
    slope[j] = slopes[j, k];
  }
}

