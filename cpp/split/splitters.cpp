#include "split/splitters.hpp"

#include <algorithm>

#include "data/encode.hpp"
#include "split/candidates/projector.hpp"
#include "split/exact/search.hpp"
#include "split/panel/search.hpp"
#include "split/screen/search.hpp"

namespace gapforest::split {
namespace {

bool uses_screen(const SplitOptions& options, const task::ResponseFormat& format) {
  return options.splitter != Splitter::exact && can_screen(options, format);
}

data::Need coding_for(const SplitOptions& options, const task::ResponseFormat& format) {
  switch (options.splitter) {
    case Splitter::oblique:
      return data::Need::ranks_and_values;
    case Splitter::random:
      return data::Need::values;
    case Splitter::histogram:
      // Only a search that refines its winner can make up for merged bins.
      return uses_screen(options, format) ? data::Need::short_ranks : data::Need::ranks;
    case Splitter::exact:
      break;
  }
  return data::Need::ranks;
}

}  // namespace

// The exact search and the ordering of levels both read labels.
bool allows_implicit_labels(const SplitOptions& options, const task::ResponseFormat& format) {
  return format.is_sorted_by_class() && format.has_whole_weights && uses_screen(options, format) &&
         options.categorical.empty();
}

// An oblique split reads features besides those that were drawn.
bool grows_by_depth(const Matrix& features, Span<const double> row_counts,
                    const SplitOptions& options, const task::ResponseFormat& format,
                    const Execution& execution) {
  return options.splitter != Splitter::oblique && uses_screen(options, format) &&
         suits_panels(features, row_counts, options, execution);
}

Problem make_problem(const Matrix& features, Span<const RowId> rows, const SplitOptions& options,
                     const task::ResponseFormat& format, data::Access access,
                     const Execution& execution) {
  Problem problem{
      data::encode(features, rows, coding_for(options, format), access, options.categorical,
                   execution),
      format,
      options,
      {},
  };
  if (options.splitter == Splitter::oblique) problem.scales = standard_scales(problem, execution);
  if (problem.draws_by_depth() && Panel::can_hold(problem.table) &&
      std::min(options.max_features, options.max_features_per_tree) >= problem.n_features()) {
    problem.whole_panel = Panel::copy_all_features(problem, execution);
  }
  return problem;
}

std::unique_ptr<CutSearch> make_search(const Problem& problem) {
  return uses_screen(problem.options, problem.format) ? make_screen_search(problem)
                                                      : make_exact_search(problem);
}

std::unique_ptr<CandidateSource> make_source(Contest& contest, Rng& rng) {
  switch (contest.problem().options.splitter) {
    case Splitter::oblique:
      return make_oblique_source(contest, rng);
    case Splitter::random:
      return make_random_source(contest, rng);
    case Splitter::histogram:
    case Splitter::exact:
      break;
  }
  return make_axis_source(contest, rng);
}

}  // namespace gapforest::split
