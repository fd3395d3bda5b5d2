# Nested cross-validation of a risk tree with rpart. Usage: rpart_risk.R PAIRS.csv PLAN.json OUT.json
#
# PAIRS.csv has `event`, `fold` and the predictors. Each of the plan's `variants` is timed:
#   plain      stanprog's procedure in rpart's own functions: rpart, snip.rpart, prune, predict
#   built_in   the same candidates in rpart's compiled cross-validation, which cannot truncate
#   shortcuts  the procedure with stanprog's shortcuts ported: shared trees, scores from counts,
#              and no surrogate splits, so that a missing value follows the majority
#   own        rpart's default sizes, pruned by its cross-validation
# An anova tree on a 0/1 outcome splits as Gini does, and prunes by the Brier score.
library(rpart)
args <- commandArgs(trailingOnly = TRUE)
pairs <- read.csv(args[1], na.strings = "", stringsAsFactors = TRUE)
plan <- jsonlite::read_json(args[2], simplifyVector = TRUE)
fold <- pairs$fold
pairs$fold <- NULL
folds <- sort(unique(fold))

grow <- function(training, least, ...) {
  rpart(event ~ ., training, method = "anova", y = FALSE, control = rpart.control(
    minsplit = 2 * least, minbucket = least, maxdepth = plan$max_depth,
    cp = min(plan$complexity), maxcompete = 0, ...
  ))
}

# Each split's row in the frame, its arms' rows (the safer first), and whether it is too small.
splits_of <- function(frame) {
  number <- as.integer(rownames(frame))
  row <- which(frame$var != "<leaf>")
  left <- match(2 * number[row], number)
  right <- match(2 * number[row] + 1, number)
  low <- ifelse(frame$yval[left] <= frame$yval[right], left, right)
  high <- left + right - low
  events <- round(frame$n * frame$yval)
  small <- pmin(events[high], frame$n[low] - events[low]) < plan$min_count
  list(number = number[row], row = row, low = low, high = high, small = small)
}

truncated <- function(out, least) {
  tree <- grow(pairs[!fold %in% out, ], least, xval = 0)
  splits <- splits_of(tree$frame)
  if (any(splits$small)) snip.rpart(tree, splits$number[splits$small]) else tree
}

# The squared error on fold k of each complexity. Each distinct subtree is tried once.
errors_on <- function(tree, k) {
  held <- pairs[fold == k, ]
  size <- sapply(plan$complexity, function(cp) sum(tree$frame$complexity > cp))
  error <- function(cp) sum((held$event - predict(prune(tree, cp), held))^2)
  sapply(plan$complexity[!duplicated(size)], error)[match(size, unique(size))]
}

# `errors` has a matrix (complexities, sizes) per fold. Returns the best size and complexity.
least_error <- function(errors) {
  total <- t(Reduce(`+`, errors))
  arrayInd(which.min(round(total, 8)), dim(total))
}

# `tuned(k)` is the tree without fold k. The final tree, without none, is part of the work.
held_out <- function(tuned) {
  tuned(integer())
  risk <- numeric(nrow(pairs))
  for (k in folds) risk[fold == k] <- predict(tuned(k), pairs[fold == k, ])
  risk
}

plain <- function(outer) {
  chosen <- least_error(lapply(setdiff(folds, outer), function(k) {
    sapply(plan$min_leaf, function(least) errors_on(truncated(c(outer, k), least), k))
  }))
  prune(truncated(outer, plan$min_leaf[chosen[1]]), plan$complexity[chosen[2]])
}

inner_folds <- function(outer) as.integer(factor(fold[!fold %in% outer]))
at_least_xerror <- function(tree) prune(tree, tree$cptable[which.min(tree$cptable[, "xerror"]), "CP"])

built_in <- function(outer) {
  trees <- lapply(plan$min_leaf, grow, training = pairs[!fold %in% outer, ], xval = inner_folds(outer))
  at_least_xerror(trees[[which.min(sapply(trees, function(tree) min(tree$cptable[, "xerror"])))]])
}

own <- function(outer) {
  training <- pairs[!fold %in% outer, ]
  at_least_xerror(rpart(event ~ ., training, method = "anova", cp = 5e-4, xval = inner_folds(outer)))
}

# A row per node and a column per complexity: the risk after truncation and pruning.
pruned_risks <- function(frame) {
  splits <- splits_of(frame)
  cost <- outer(frame$dev, plan$complexity * frame$dev[1], "+")
  kept <- matrix(FALSE, nrow(cost), ncol(cost))
  for (i in rev(which(!splits$small))) {
    node <- splits$row[i]
    apart <- cost[splits$low[i], ] + cost[splits$high[i], ]
    kept[node, ] <- apart < cost[node, ]
    cost[node, ] <- pmin.int(apart, cost[node, ])
  }
  risk <- matrix(frame$yval, nrow(cost), ncol(cost))
  for (i in seq_along(splits$row)) for (arm in c(splits$low[i], splits$high[i])) {
    node <- splits$row[i]
    kept[arm, ] <- kept[arm, ] & kept[node, ]
    risk[arm, !kept[node, ]] <- risk[node, !kept[node, ]]
  }
  risk
}

grow_without <- function(out) {
  training <- pairs[!fold %in% out, ]
  held <- pairs[fold %in% out, ]
  lapply(plan$min_leaf, function(least) {
    tree <- grow(training, least, xval = 0, maxsurrogate = 0)
    risk <- pruned_risks(tree$frame)
    tree$frame$yval <- seq_len(nrow(risk))
    node <- if (length(out)) unname(predict(tree, held))
    list(risk = risk, node = node, fold = fold[fold %in% out], event = held$event)
  })
}

errors_from_counts <- function(tree, k) {
  count <- function(event) tabulate(tree$node[tree$fold == k & tree$event == event], nrow(tree$risk))
  drop(count(1) %*% (1 - tree$risk)^2 + count(0) %*% tree$risk^2)
}

shortcuts <- function() {
  left_out <- c(list(integer()), as.list(folds), combn(folds, 2, simplify = FALSE))
  key <- function(out) paste(c("without", sort(out)), collapse = " ")
  grown <- setNames(lapply(left_out, grow_without), sapply(left_out, key))
  best <- function(outer) {
    errors <- function(k) sapply(grown[[key(c(outer, k))]], errors_from_counts, k)
    least_error(lapply(setdiff(folds, outer), errors))
  }
  best(integer())
  risk <- numeric(nrow(pairs))
  for (k in folds) {
    chosen <- best(k)
    tree <- grown[[key(k)]][[chosen[1]]]
    risk[fold == k] <- tree$risk[tree$node, chosen[2]]
  }
  risk
}

runs <- list(
  plain = function() held_out(plain),
  built_in = function() held_out(built_in),
  shortcuts = shortcuts,
  own = function() held_out(own)
)
results <- lapply(runs[plan$variants], function(run) {
  seconds <- replicate(plan$repeats, sum(system.time(last <<- run())[1:2]))
  list(seconds = min(seconds), risk = last)
})
jsonlite::write_json(results, args[3], auto_unbox = TRUE, digits = NA)
