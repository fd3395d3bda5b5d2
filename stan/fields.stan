/**
 * The population of visual fields. At location j of an eye, at test v and centred time t,
 *
 *   sensitivity = max(0, level[j] + slope[j] * t + height[v] + noise)
 *   level[j] = level_centre - level_falloff * eccentricity[j] + s1 * (z1[j] - level_shift) + scotoma[j]
 *   slope[j] = r[j] * (s2 * (z2[j] - slope_shift) + fast[j])
 *
 * z1 and z2 are normal, with the covariance of `spatial_covariance`. r[j] is `slope_ratio` at
 * level[j]. fast[j] is 0 or, with the chance `fast_share`, normal(-fast_rate, fast_rate), and
 * scotoma[j] is the same with `scotoma_share` and `scotoma_depth`.
 * The noise is normal, with the SD s3 * `noise_ratio` at that test's true sensitivity, which
 * includes height[v]. With the chance `outlier_share` it gains a normal(0, outlier_sd).
 * height[v] is normal(0, s4).
 * The eye's s1 to s4 are log-normal, each with a median `_scale` and a log SD `_spread`.
 *
 * The eyes' effects are integrated out by expectation propagation, whose pseudo-observations and
 * cavities are the data here. At its fixed point this density has the gradient of the
 * approximate marginal likelihood, so the two are alternated until they agree.
 */
functions {
  /** `parts` are the SDs of the whole field, a sector and one location, relative to neighbours'. */
  matrix spatial_covariance(vector parts, matrix neighbours, data matrix same_sector) {
    return add_diag(square(parts[1]) + square(parts[2]) * same_sector + neighbours,
                    square(parts[3]));
  }
  
  /**
   * The log density of estimate = s * unit .* (z - shift) + common + error, at each node log(s).
   * Dividing by s * unit leaves z's own covariance, a diagonal, and a term of rank one, which
   * the Sherman-Morrison formula removes.
   */
  vector surface(vector estimate, data vector error_variance, vector unit, real shift,
                 matrix covariance, data real common_variance, data vector nodes) {
    vector[rows(nodes)] log_density;
    for (k in 1 : rows(nodes)) {
      vector[rows(unit)] inverse = exp(-nodes[k]) ./ unit;
      matrix[rows(unit), rows(unit)] root = cholesky_decompose(
                                              add_diag(covariance,
                                                       error_variance .* square(inverse)));
      matrix[rows(unit), 2] white = mdivide_left_tri_low(root,
                                      append_col(estimate .* inverse + shift, inverse));
      matrix[2, 2] product = crossprod(white);
      real inflation = 1 + common_variance * product[2, 2];
      log_density[k] = sum(log(inverse ./ diagonal(root)))
                       - (log(inflation) + product[1, 1]
                          - common_variance * square(product[1, 2]) / inflation)
                         / 2;
    }
    return log_density;
  }
  
  /** Three-point Gauss-Hermite quadrature over the log of an eye's scale, up to a constant. */
  real over_scale(vector log_density, data vector nodes, real median, real spread) {
    vector[3] log_weights = log([1, 4, 1]') + [1.5, 0, 1.5]';
    return log_sum_exp(log_density + log_weights - square((nodes - log(median)) / spread) / 2)
           - log(spread);
  }
  
  /** Weights that interpolate between five knots. The fourth is the reference, and has none. */
  matrix interpolating(vector sensitivity, vector knots) {
    matrix[rows(sensitivity), 6] ramps = rep_matrix([1, 0, 0, 0, 0, 0], rows(sensitivity));
    for (k in 1 : 4) {
      ramps[ : , k + 1] = fmin(fmax((sensitivity - knots[k]) / (knots[k + 1] - knots[k]), 0), 1);
    }
    return ramps[ : , {1, 2, 3, 5}] - ramps[ : , {2, 3, 4, 6}];
  }
  
  /** Up to a constant, normal densities for the first `seen` gaps and lower tails for the rest. */
  vector chance(data vector gap, vector variance, int seen) {
    vector[rows(gap)] inverse_sd = inv_sqrt(variance);
    vector[rows(gap)] z = gap .* inverse_sd;
    return append_row(exp(-0.5 * square(head(z, seen))) .* head(inverse_sd, seen),
                      Phi(tail(z, rows(gap) - seen)));
  }
  
  /**
   * An eye's measurements, each given the rest. The noise depends on the true sensitivity, so each
   * cavity is split into three narrower normals at Gauss-Hermite nodes, `step` apart.
   */
  real measurements(data vector gap, data vector variance, data vector step, array[] vector noise,
                    real scale_squared, int seen, real share, real outlier_sd) {
    vector[rows(gap)] within = variance - square(step) / 3;
    vector[rows(gap)] middle = scale_squared * noise[2];
    vector[rows(gap)] usual = chance(gap + step, within + scale_squared * noise[1], seen)
                              + 4 * chance(gap, within + middle, seen)
                              + chance(gap - step, within + scale_squared * noise[3], seen);
    return sum(
               log(
                   (1 - share) / 6 * usual
                   + share * chance(gap, variance + middle + square(outlier_sd), seen) + 1e-300));
  }
  
  /** Each location's own term is 0 or, with the chance `share`, normal(-depth, depth). */
  real local_terms(data vector excess, data vector variance, real share, vector depth) {
    vector[rows(excess)] wider = variance + square(depth);
    return sum(
               log_sum_exp(log1m(share) - (square(excess) ./ variance + log(variance)) / 2,
                           log(share) - (square(excess + depth) ./ wider + log(wider)) / 2));
  }
  
  real logit_normal_lpdf(real share, real median, real spread) {
    return normal_lpdf(logit(share) | logit(median), spread) - log(share) - log1m(share);
  }
}
data {
  int<lower=0, upper=1> use_prior;
  int<lower=1> locations;
  vector[locations] eccentricity;
  matrix[locations, locations] distance;
  matrix[locations, locations] same_half;
  matrix[locations, locations] same_sector;
  vector[5] knots;
  
  int<lower=0> eyes;
  vector[eyes] level_common; // the variance that the general heights add to every level
  vector[eyes] slope_common;
  array[eyes] vector[3] level_nodes;
  array[eyes] vector[3] slope_nodes;
  array[eyes] vector[3] noise_nodes;
  array[eyes] vector[3] height_nodes;
  array[eyes] vector[locations] level; // less its scotoma
  array[eyes] vector[locations] level_variance;
  array[eyes] vector[locations] slope; // less its fast part
  array[eyes] vector[locations] slope_variance;
  array[eyes] vector[locations] level_excess; // over what the other locations predict
  array[eyes] vector[locations] level_excess_variance;
  array[eyes] vector[locations] slope_excess;
  array[eyes] vector[locations] slope_excess_variance;
  array[eyes] vector[locations] fitted_level;
  
  array[eyes] int counts; // each eye's measurements
  array[eyes] int seen;
  vector[sum(counts)] gap; // a measurement less its cavity's mean
  vector[sum(counts)] gap_variance;
  vector[sum(counts)] gap_step;
  vector[sum(counts)] expected; // the cavity's mean
  
  array[eyes] int contrasts; // of the general heights, orthogonal to level and trend
  vector[sum(contrasts)] height;
  vector[sum(contrasts)] height_variance;
}
transformed data {
  array[eyes] matrix[locations, 4] slope_weights;
  array[3] matrix[sum(counts), 4] noise_weights;
  for (i in 1 : eyes) {
    slope_weights[i] = interpolating(fitted_level[i], knots);
  }
  for (k in 1 : 3) {
    noise_weights[k] = interpolating(expected + (k - 2) * gap_step, knots);
  }
}
parameters {
  real level_centre;
  real level_falloff;
  real level_shift;
  real<lower=0> level_scale;
  real<lower=0> level_spread;
  vector<lower=0>[3] level_parts;
  real<lower=0> level_range;
  real<lower=0, upper=1> scotoma_share;
  real<lower=0> scotoma_depth;
  real slope_shift;
  real<lower=0> slope_scale;
  real<lower=0> slope_spread;
  vector<lower=0>[3] slope_parts;
  real<lower=0> slope_range;
  vector<lower=0>[4] slope_ratio;
  real<lower=0, upper=1> across_midline;
  real<lower=0, upper=1> fast_share;
  real<lower=0> fast_rate;
  real<lower=0> noise_scale;
  real<lower=0> noise_spread;
  vector<lower=0>[4] noise_ratio;
  real<lower=0, upper=1> outlier_share;
  real<lower=0> outlier_sd;
  real<lower=0> height_scale;
  real<lower=0> height_spread;
}
model {
  matrix[locations, locations] halves = across_midline + (1 - across_midline) * same_half;
  matrix[locations, locations] level_covariance = spatial_covariance(level_parts,
                                                    halves .* exp(-distance / level_range),
                                                    same_sector);
  matrix[locations, locations] slope_covariance = spatial_covariance(slope_parts,
                                                    halves .* exp(-distance / slope_range),
                                                    same_sector);
  vector[locations] hill = level_centre - level_falloff * eccentricity;
  int last = 0;
  int contrast = 1;
  for (i in 1 : eyes) {
    int first = last + 1;
    last += counts[i];
    vector[locations] unit = exp(slope_weights[i] * log(slope_ratio));
    array[3] vector[counts[i]] noise;
    for (k in 1 : 3) {
      noise[k] = exp(noise_weights[k, first : last] * (2 * log(noise_ratio)));
    }
    vector[3] at_nodes = surface(level[i] - hill, level_variance[i], ones_vector
                                 (locations), level_shift, level_covariance, level_common[i],
                                 level_nodes[i]);
    target += over_scale(at_nodes, level_nodes[i], level_scale, level_spread);
    at_nodes = surface(slope[i], slope_variance[i], unit, slope_shift, slope_covariance,
                       slope_common[i], slope_nodes[i]);
    target += over_scale(at_nodes, slope_nodes[i], slope_scale, slope_spread);
    for (k in 1 : 3) {
      at_nodes[k] = measurements(gap[first : last], gap_variance[first : last],
                                 gap_step[first : last], noise, exp(2 * noise_nodes[i, k]),
                                 seen[i], outlier_share, outlier_sd);
    }
    target += over_scale(at_nodes, noise_nodes[i], noise_scale, noise_spread);
    target += local_terms(level_excess[i], level_excess_variance[i], scotoma_share,
                          rep_vector(scotoma_depth, locations));
    target += local_terms(slope_excess[i], slope_excess_variance[i], fast_share, fast_rate * unit);
    for (k in 1 : 3) {
      at_nodes[k] = normal_lpdf(segment(height, contrast, contrasts[i]) | 0,
                                sqrt(
                                     segment(height_variance, contrast, contrasts[i])
                                     + exp(2 * height_nodes[i, k])));
    }
    target += over_scale(at_nodes, height_nodes[i], height_scale, height_spread);
    contrast += contrasts[i];
  }
  
  // Sensitivities have one unit, so the priors are in dB, years and degrees.
  if (use_prior) {
    level_centre ~ normal(33, 3);
    level_falloff ~ normal(0.2, 0.1);
    level_shift ~ normal(1, 0.5);
    level_scale ~ lognormal(log(2.5), 0.5);
    level_spread ~ lognormal(log(0.6), 0.3);
    level_parts ~ lognormal(log([0.5, 0.3, 0.3]'), 0.5);
    scotoma_share ~ logit_normal(0.02, 0.5);
    scotoma_depth ~ lognormal(log(6), 0.3);
    slope_shift ~ normal(0.5, 0.5);
    slope_scale ~ lognormal(log(0.2), 0.7);
    slope_spread ~ lognormal(log(0.6), 0.3);
    slope_parts ~ lognormal(log([0.5, 0.3, 0.3]'), 0.5);
    slope_ratio ~ lognormal(log([1.5, 3, 2.5, 0.6]'), 0.5);
    level_range ~ lognormal(log(20), 0.5);
    slope_range ~ lognormal(log(12), 0.5);
    across_midline ~ logit_normal(0.3, 0.7);
    fast_share ~ logit_normal(0.05, 0.7);
    fast_rate ~ lognormal(log(0.4), 0.4);
    noise_scale ~ lognormal(log(1.5), 0.4);
    noise_spread ~ lognormal(log(0.2), 0.5);
    noise_ratio ~ lognormal(log([3, 3, 1.7, 0.8]'), 0.3);
    outlier_share ~ logit_normal(0.02, 0.7);
    outlier_sd ~ lognormal(log(6), 0.3);
    height_scale ~ lognormal(log(0.5), 0.5);
    height_spread ~ lognormal(log(0.5), 0.3);
  }
}

