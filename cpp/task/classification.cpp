// Measuring a node means finding the weight of each class. With one output the rows are sorted by
// class, so each class is one run of rows; otherwise the weights are added up in a histogram.
#include "task/classification.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/buffer.hpp"
#include "base/code_path.hpp"
#include "task/impurity.hpp"
#include "task/kernels.hpp"

namespace gapforest::task {
namespace {

const CodePath kLabelsByRowPath("task.labels_by_row");

class Classification final : public Task {
 public:
  Classification(const ResponseFormat& format, const ImplicitLabels& labels)
      : format_(&format),
        labels_(&labels),
        kernels_(&simd::chosen_kernels<Kernels>()),
        n_outputs_(format.outputs.count()),
        classes_(format.outputs.n_slots() + 1),
        class_ends_(classes_.size()),
        runs_(classes_.size()),
        histogram_(classes_.size()) {
    node_.values.data = classes_.data();
    node_.class_ends = class_ends_.data();
  }

  NodeSummary measure(const NodeRows& rows) override {
    node_.rows = &rows;
    if (n_outputs_ > 1 || !rows.is_ascending) {
      weigh_by_histogram(rows);
    } else if (format_->labels_are_implicit) {
      weigh_implicit_runs(rows);
    } else {
      weigh_each_row(rows.count, rows.weights,
                     [labels = rows.targets(0)](int i) { return labels[i]; });
    }
    const bool is_pure = node_.values.size == n_outputs_;
    node_.impurity = is_pure ? 0
                             : class_impurity(format_->criterion, node_.values, node_.weight) /
                                   static_cast<double>(n_outputs_);
    return {node_.weight, node_.impurity, is_pure};
  }

  const Responses& responses() override { return node_; }

  [[nodiscard]] double constrained_value() const override {
    const SlotValue last = classes_[node_.values.size - 1];
    return last.slot == 1 ? last.value / node_.weight : 0;
  }

  model::Node make_leaf(Bounds bounds, model::Tree& tree) override {
    if (bounds.lowest > 0 || bounds.highest < 1) {
      const double share = constrained_value();
      const double clipped = std::clamp(share, bounds.lowest, bounds.highest);
      const std::array<SlotValue, 2> shares{{{0, 1 - clipped}, {1, clipped}}};
      if (clipped != share) return add_vector_leaf({shares.data(), shares.size()}, 1, tree);
    }
    if (node_.values.size > 1) return add_vector_leaf(node_.values, node_.weight, tree);
    return model::Node::make(model::NodeKind::pure_leaf, classes_[0].slot);
  }

 private:
  // A search and a vector sum for each class from that of the first row to that of the last. But
  // where many classes have only a few rows each, it is quicker to look at every row.
  void weigh_implicit_runs(const NodeRows& rows) {
    constexpr int kRowsPerRun = 6;
    const std::vector<RowId>& ends = labels_->class_ends;
    const int count = rows.count;
    const std::int32_t* weights = rows.whole_weights;
    if (ends.size() == 2) {
      kernels_->weigh_two_runs(rows.numbers, weights, count, ends[0], runs_.data());
      keep_runs(0, 2, 1);
      return;
    }
    const Slot first = labels_->of(rows.numbers[0]);
    const int n_runs = labels_->of(rows.numbers[count - 1]) - first + 1;
    if (!labels_->by_row.empty() && count / kRowsPerRun < n_runs) {
      kLabelsByRowPath.mark();
      const Slot* labels = labels_->by_row.data();
      weigh_each_row(count, weights,
                     [=, numbers = rows.numbers](int i) { return labels[numbers[i]]; });
      return;
    }
    kernels_->weigh_runs(rows.numbers, rows.has_equal_weights ? nullptr : weights, count,
                         {&ends[first], static_cast<std::size_t>(n_runs)}, runs_.data());
    keep_runs(first, n_runs, rows.has_equal_weights ? *weights : 1);
  }

  // Lists the classes that have rows, of those from `first` on. Their weights are in `unit`s.
  void keep_runs(Slot first, int n_runs, std::int32_t unit) {
    std::int32_t weight = 0;
    std::size_t n_classes = 0;
    for (int r = 0, end = 0; r < n_runs; ++r) {
      const Run run = runs_[r];
      class_ends_[n_classes] = end += run.count;
      classes_[n_classes] = {first + r, static_cast<double>(run.weight * unit)};
      weight += run.weight * unit;
      n_classes += static_cast<std::size_t>(run.count > 0);
    }
    node_.values.size = n_classes;
    node_.weight = weight;
  }

  template <class Weight, class LabelOf>
  void weigh_each_row(int count, const Weight* weights, LabelOf label_of) {
    std::int32_t* ends = class_ends_.data();
    SlotValue* classes = classes_.data();
    // Every row overwrites the end and the running weight of its run. That needs no branch, which
    // would be mispredicted wherever a class ends.
    int last = 0;
    Weight running = 0;
    auto previous = label_of(0);
    for (int i = 0; i < count; ++i) {
      const auto label = label_of(i);
      last += static_cast<int>(label > previous);
      previous = label;
      ends[last] = i + 1;
      classes[last].value = running += weights[i];
    }
    node_.values.size = last + 1;
    node_.weight = running;

    int begin = 0;
    double before = 0;
    for (int run = 0; run <= last; begin = ends[run++]) {
      // A difference of running sums could lose a light class, unless all sums are exact.
      const double total = format_->has_whole_weights
                               ? classes[run].value - before
                               : std::accumulate(weights + begin, weights + ends[run], 0.0);
      before = classes[run].value;
      classes[run] = {static_cast<Slot>(label_of(begin)), total};
    }
  }

  // Calls use(slot, weight) for each row and output.
  template <class Use>
  void for_each_label(const NodeRows& rows, Use use) const {
    if (format_->labels_are_implicit) {
      for (int i = 0; i < rows.count; ++i) {
        use(labels_->of(rows.numbers[i]), rows.whole_weights[i]);
      }
      return;
    }
    const double* weights = rows.weights;
    for (std::size_t output = 0; output < n_outputs_; ++output) {
      const Slot first = format_->outputs.first_slot[output];
      const double* labels = rows.targets(output);
      for (int i = 0; i < rows.count; ++i) use(first + static_cast<Slot>(labels[i]), weights[i]);
    }
  }

  void weigh_by_histogram(const NodeRows& rows) {
    const auto total_of = [&](const auto* weights) {
      return std::accumulate(weights, weights + rows.count, 0.0);
    };
    node_.weight =
        format_->labels_are_implicit ? total_of(rows.whole_weights) : total_of(rows.weights);
    for_each_label(rows,
                   [bins = histogram_.data()](Slot slot, double weight) { bins[slot] += weight; });

    std::size_t n_classes = 0;
    const auto empty_bin = [&](Slot slot) {
      const double total = std::exchange(histogram_[slot], 0);
      classes_[n_classes] = {slot, total};
      n_classes += static_cast<std::size_t>(total > 0);
    };
    // With many more classes than labels, most bins are empty: visit only those of the labels.
    constexpr std::size_t kBinsPerLabel = 4;
    const std::size_t n_slots = format_->outputs.n_slots();
    if (n_slots <= kBinsPerLabel * rows.count * n_outputs_) {
      for (Slot slot = 0; slot < static_cast<Slot>(n_slots); ++slot) empty_bin(slot);
    } else {
      for_each_label(rows, [&](Slot slot, double /*weight*/) { empty_bin(slot); });
      std::sort(classes_.data(), classes_.data() + n_classes,
                [](SlotValue a, SlotValue b) { return a.slot < b.slot; });
    }
    node_.values.size = n_classes;
  }

  const ResponseFormat* format_;
  const ImplicitLabels* labels_;
  const Kernels* kernels_;
  std::size_t n_outputs_;
  Responses node_{};
  // The arrays that `node_` points to.
  Buffer<SlotValue> classes_;
  Buffer<std::int32_t> class_ends_;
  Buffer<Run> runs_;
  // By slot. All zero between calls.
  std::vector<double> histogram_;
};

}  // namespace

std::unique_ptr<Task> make_classification(const ResponseFormat& format,
                                          const ImplicitLabels& labels) {
  return std::make_unique<Classification>(format, labels);
}

}  // namespace gapforest::task
