#include "bindings/convert.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace gapforest::bindings {
namespace {

template <class T>
DenseMatrix<T> view_dense(const py::array& array) {
  constexpr auto kSize = static_cast<py::ssize_t>(sizeof(T));
  require(array.ndim() == 2 && (static_cast<unsigned>(array.flags()) & kAligned) != 0,
          "X must be an aligned array of two dimensions.");
  DenseMatrix<T> matrix;
  matrix.n_rows = array.shape(0);
  matrix.n_columns = array.shape(1);
  matrix.data = static_cast<const T*>(array.data());
  matrix.row_stride = array.strides(0) / kSize;
  matrix.column_stride = array.strides(1) / kSize;
  return matrix;
}

// SciPy lets its users change the index arrays, so they are checked before they are trusted.
void validate_indices(const SparseMatrix& matrix, std::size_t n_offsets, std::size_t n_entries) {
  const std::int64_t* offsets = matrix.offsets;
  require(n_offsets == matrix.n_rows + 1 && offsets[0] == 0 &&
              std::is_sorted(offsets, offsets + n_offsets) &&
              static_cast<std::size_t>(offsets[matrix.n_rows]) <= n_entries,
          "The sparse matrix X has a damaged index pointer.");
  for (std::size_t row = 0; row < matrix.n_rows; ++row) {
    const FeatureId* first = matrix.columns + offsets[row];
    const FeatureId* last = matrix.columns + offsets[row + 1];
    if (first == last) continue;
    require(*first >= 0 && static_cast<std::size_t>(last[-1]) < matrix.n_columns,
            "The sparse matrix X has a column index out of range.");
    require(std::adjacent_find(first, last, std::greater_equal<>()) == last,
            "The sparse matrix X has unsorted or repeated column indices; call sum_duplicates().");
  }
}

// Set while this thread is inside `without_gil`.
PyThreadState*& released_state() {
  thread_local PyThreadState* state = nullptr;
  return state;
}

// During shutdown, Python before 3.14 ends a thread that asks for the GIL by unwinding its stack.
// No C++ frame survives that, so the thread is stopped here, as later Pythons stop it themselves.
template <class Call>
auto or_sleep_for_ever(Call call) {
  try {
    return call();
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void release_gil() { released_state() = PyEval_SaveThread(); }

void take_gil() {
  or_sleep_for_ever([] { PyEval_RestoreThread(std::exchange(released_state(), nullptr)); });
}

}  // namespace

ReleasedGil::ReleasedGil() { release_gil(); }

ReleasedGil::~ReleasedGil() { take_gil(); }

void ReleasedGil::call_python(const std::function<bool()>& call) {
  if (released_state() == nullptr) return;
  take_gil();
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> release_again(
      PyThreadState_Get(), [](PyThreadState*) { release_gil(); });
  // Python code lets go of the GIL and asks for it again at any time.
  if (!or_sleep_for_ever(std::cref(call))) throw py::error_already_set();
}

HeldMatrix::HeldMatrix(const py::object& features) : owner_(features) {
  if (py::isinstance<py::array_t<float>>(features)) {
    view_ = view_dense<float>(features);
  } else if (py::isinstance<py::array_t<double>>(features)) {
    view_ = view_dense<double>(features);
  } else if (py::isinstance<py::array_t<std::uint8_t>>(features)) {
    view_ = view_dense<std::uint8_t>(features);
  } else {
    require(py::getattr(features, "format", py::none()).equal(py::str("csr")),
            "X must be a uint8, float32 or float64 array, or a CSR matrix.");
    const Array<std::int64_t> offsets(features.attr("indptr"));
    const Array<FeatureId> columns(features.attr("indices"));
    const Array<double> values(features.attr("data"));
    const auto [n_rows, n_columns] =
        features.attr("shape").cast<std::pair<std::size_t, std::size_t>>();
    const SparseMatrix matrix{{n_rows, n_columns}, offsets.data(), columns.data(), values.data()};
    validate_indices(matrix, offsets.size(), std::min(columns.size(), values.size()));
    owner_ = py::make_tuple(offsets, columns, values);
    view_ = matrix;
  }
}

model::RowLeaves view_leaves(const Array<model::RowLeaves::Cell>& leaves,
                             const model::Forest& forest) {
  require(leaves.ndim() == 2 && static_cast<std::size_t>(leaves.shape(0)) == forest.size(),
          "The leaf samples belong to another forest.");
  return {
      const_cast<model::RowLeaves::Cell*>(leaves.data()),
      forest.size(),
      static_cast<std::size_t>(leaves.shape(1)),
  };
}

}  // namespace gapforest::bindings
