// The rates model written the plain way, with every effect as a parameter, for the tests to
// compare with. It takes the same standardised data and has the same priors.
data {
  int visits;
  int eyes;
  int clusters;
  int<lower=1, upper=4> family; // gaussian, student, loggamma, sech
  int<lower=0, upper=1> nested;
  int<lower=0, upper=1> varying;
  array[visits] int eye;
  array[eyes] int cluster;
  vector[visits] t;
  vector[visits] y;
  vector[eyes] x;
  vector[visits] z;
  vector[2] skew_limits;
}
parameters {
  real intercept;
  real slope;
  vector[1] level_effects;
  vector[1] slope_effects;
  vector[1] visit_effects;
  vector<lower=0>[1 + nested] intercept_scale;
  vector<lower=0>[1 + nested] slope_scale;
  vector<lower=-1, upper=1>[1 + nested] correlation;
  real<lower=0> noise_scale;
  vector<lower=4, upper=1000>[family == 2] tail_df;
  vector<lower=1, upper=1000>[varying] noise_df;
  vector<lower=skew_limits[1], upper=skew_limits[2]>[family > 2] skew;
  matrix[eyes, 2] b;
  matrix[nested * clusters, 2] p;
  vector[(family == 2) * clusters] w_raw;
  vector[varying * clusters] v_raw;
}
transformed parameters {
  // Each weight is exp(raw / sqrt(df / 2)), which keeps the sampler out of a funnel.
  vector[clusters] w = family == 2 ? exp(w_raw / sqrt(tail_df[1] / 2)) : ones_vector(clusters);
  vector[clusters] v = varying ? exp(v_raw / sqrt(noise_df[1] / 2)) : ones_vector(clusters);
  vector[eyes] level = intercept_scale[1]
                       * (correlation[1] * b[ : , 2] + sqrt(1 - correlation[1] ^ 2) * b[ : , 1]);
  vector[eyes] rate = slope_scale[1] * b[ : , 2];
  if (nested) {
    level += intercept_scale[2]
             * (correlation[2] * p[cluster, 2] + sqrt(1 - correlation[2] ^ 2) * p[cluster, 1]);
    rate += slope_scale[2] * p[cluster, 2];
  }
  level = intercept + level_effects[1] * x + level ./ sqrt(w[cluster]);
  rate = slope + slope_effects[1] * x + rate ./ sqrt(w[cluster]);
}
model {
  [intercept, slope, level_effects[1], slope_effects[1], visit_effects[1]] ~ normal
  (0, 2.5);
  append_row(append_row(intercept_scale, slope_scale), noise_scale) ~ student_t
  (3, 0, 1);
  append_row(tail_df, noise_df) ~ gamma(2, 0.1);
  to_vector(p) ~ std_normal();
  b[ : , 1] ~ std_normal();
  if (family <= 2) {
    b[ : , 2] ~ std_normal();
  } else if (family == 3) {
    real k = skew[1] ^ -2;
    vector[eyes] log_g = digamma(k) + sqrt(trigamma(k)) * b[ : , 2];
    skew ~ std_normal();
    target += sum(k * log_g - exp(log_g) - lgamma(k) + 0.5 * log(trigamma(k)));
  } else {
    real a = skew[1];
    real spread = sqrt(trigamma(a) + trigamma(1 - a));
    vector[eyes] ratio = digamma(a) - digamma(1 - a) + spread * b[ : , 2];
    skew ~ beta(2, 2);
    target += sum(a * ratio - log1p_exp(ratio) - lbeta(a, 1 - a) + log(spread));
  }
  if (family == 2) {
    target += gamma_lpdf(w | tail_df[1] / 2, tail_df[1] / 2) + sum(log(w) - 0.5 * log(tail_df[1]));
  }
  if (varying) {
    target += gamma_lpdf(v | noise_df[1] / 2, noise_df[1] / 2)
              + sum(log(v) - 0.5 * log(noise_df[1]));
  }
  y ~ normal(level[eye] + rate[eye] .* t + visit_effects[1] * z,
             noise_scale ./ sqrt(v[cluster[eye]]));
}

