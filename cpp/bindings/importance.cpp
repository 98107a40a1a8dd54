#include <pybind11/native_enum.h>

#include "bindings/areas.hpp"
#include "oob/importance_gain.hpp"
#include "oob/importance_permutation.hpp"

namespace gapforest::bindings {
namespace {

oob::Folds make_folds(std::size_t count, const Array<RowId>& fold_of,
                      const Array<double>& weights) {
  return {count, to_vector(fold_of), to_vector(weights)};
}

py::array gain_array(const model::Forest& forest, const Array<model::RowLeaves::Cell>& leaves,
                     const py::object& entries, const Array<double>& offset,
                     const oob::Folds& folds, const Execution& execution) {
  const HeldMatrix matrix(entries);
  const auto* sparse = std::get_if<SparseMatrix>(&matrix.view());
  require(sparse != nullptr, "The entries of the residuals must be a CSR matrix.");
  const oob::Residuals residuals{*sparse, to_vector(offset)};
  const model::RowLeaves view = view_leaves(leaves, forest);
  auto sums =
      without_gil([&] { return oob::gain_sums(forest, view, residuals, folds, execution); });
  const std::size_t n_rows = folds.count + forest.outputs.n_slots() + 1;
  const std::size_t n_columns = sums.size() / n_rows;
  return to_array(std::move(sums)).reshape({n_rows, n_columns});
}

py::tuple drop_arrays(const model::Forest& forest, const py::object& features,
                      const Targets& targets, const Array<model::RowLeaves::Cell>& leaves,
                      const oob::Folds& folds, oob::Scoring scoring, double residual_scale,
                      const Array<FeatureId>& group_of, std::size_t n_groups, std::uint64_t seed,
                      const Execution& execution) {
  const HeldMatrix matrix(features);
  const model::RowLeaves view = view_leaves(leaves, forest);
  const oob::PermutationOptions options{
      scoring, residual_scale, to_vector(group_of), n_groups, seed,
  };
  oob::ScoreDrops drops = without_gil([&] {
    return oob::permutation_importances(forest, matrix.view(), targets, view, folds, options,
                                        execution);
  });
  return py::make_tuple(to_array(std::move(drops.by_tree)).reshape({forest.size(), n_groups}),
                        to_array(std::move(drops.by_fold)).reshape({folds.count, n_groups}));
}

}  // namespace

void bind_importance(py::module_& module) {
  py::native_enum<oob::Scoring>(module, "Scoring", "enum.Enum")
      .value("accuracy", oob::Scoring::accuracy)
      .value("balanced_accuracy", oob::Scoring::balanced_accuracy)
      .value("neg_brier_score", oob::Scoring::neg_brier_score)
      .value("neg_mean_squared_error", oob::Scoring::neg_mean_squared_error)
      .value("neg_mean_absolute_error", oob::Scoring::neg_mean_absolute_error)
      .finalize();

  py::class_<oob::Folds>(module, "Folds").def(py::init(&make_folds));

  module.def("split_features", [](const model::Forest& forest) {
    return to_array(without_gil([&] { return oob::split_features(forest); }));
  });
  module.def("gain_sums", gain_array);
  module.def("permutation_importances", drop_arrays);
}

}  // namespace gapforest::bindings
