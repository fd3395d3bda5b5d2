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
  matrix[visits, 2] z; // A visit covariate, and the first visit.
  // The fellow eye's earlier-listed visit on the same day, and whether there is one.
  array[visits] int partner;
  vector[visits] paired;
  vector[2] skew_limits;
}
parameters {
  vector[6] coefficients;
  vector<lower=0>[2 + 2 * nested] scales;
  vector<lower=-1, upper=1>[1 + nested] correlations;
  real<lower=0> noise_scale;
  vector<lower=-0.99, upper=0.99>[nested] same_day_share;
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
  vector[eyes] level = scales[1] * b[ : , 1];
  vector[eyes] rate = scales[2]
                      * (correlations[1] * b[ : , 1] + sqrt(1 - correlations[1] ^ 2) * b[ : , 2]);
  if (nested) {
    level += scales[3] * p[cluster, 1];
    rate += scales[4]
            * (correlations[2] * p[cluster, 1] + sqrt(1 - correlations[2] ^ 2) * p[cluster, 2]);
  }
  level = coefficients[1] + coefficients[3] * x + level ./ sqrt(w[cluster]);
  rate = coefficients[2] + coefficients[4] * x + rate ./ sqrt(w[cluster]);
}
model {
  coefficients ~ normal(0, 2.5);
  append_row(scales, noise_scale) ~ student_t(3, 0, 1);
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
  vector[visits] residual = y - level[eye] - rate[eye] .* t - z * coefficients[5 : 6];
  vector[visits] share = sum(same_day_share) * paired;
  residual ~ normal(share .* residual[partner],
                    noise_scale * sqrt((1 - square(share)) ./ v[cluster[eye]]));
}

