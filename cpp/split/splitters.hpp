// What each splitter is made of: a coding of the table, a source of candidates and a search.
#pragma once

#include <memory>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "split/candidates/source.hpp"
#include "split/cut_search.hpp"

namespace gapforest::split {

// Whether the split search can do without the label and the real weight of each row.
bool allows_implicit_labels(const SplitOptions& options, const task::ResponseFormat& format);

// Whether trees are best grown depth by depth, with the panel search. See suits_panels.
bool grows_by_depth(const Matrix& features, Span<const double> row_counts,
                    const SplitOptions& options, const task::ResponseFormat& format,
                    const Execution& execution);

// Encodes `rows` of `features` as the splitter needs them. Both must outlive the result.
Problem make_problem(const Matrix& features, Span<const RowId> rows, const SplitOptions& options,
                     const task::ResponseFormat& format, data::Access access,
                     const Execution& execution);

// The arguments of both must outlive the results.
std::unique_ptr<CutSearch> make_search(const Problem& problem);
std::unique_ptr<CandidateSource> make_source(Contest& contest, Rng& rng);

}  // namespace gapforest::split
