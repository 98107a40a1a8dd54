// Between Python objects and the core's plain data. All but `call_python` needs the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "base/matrix.hpp"
#include "model/forest.hpp"

namespace gapforest::bindings {

namespace py = pybind11;

constexpr unsigned kAligned = py::detail::npy_api::NPY_ARRAY_ALIGNED_;

// An argument that is converted, if need be, to a C-ordered array of T.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// A view of a 2-D uint8, float32 or float64 array, or of a SciPy CSR matrix in canonical format.
// It keeps the viewed memory alive.
class HeldMatrix {
 public:
  explicit HeldMatrix(const py::object& features);

  [[nodiscard]] const Matrix& view() const { return view_; }

 private:
  py::object owner_;
  Matrix view_;
};

// Only the shape is checked; `validate` checks the cells.
model::RowLeaves view_leaves(const Array<model::RowLeaves::Cell>& leaves,
                             const model::Forest& forest);

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

// Moves `value` into a Python object, which arrays that view it can name as their owner.
template <class T>
std::pair<const T*, py::capsule> hand_over(T value) {
  auto owned = std::make_unique<T>(std::move(value));
  py::capsule owner(owned.get(), [](void* held) { delete static_cast<T*>(held); });
  return {owned.release(), std::move(owner)};
}

// Hands the elements to NumPy without copying them.
template <class T>
py::array_t<T> to_array(std::vector<T> items) {
  const auto [kept, owner] = hand_over(std::move(items));
  return py::array_t<T>(static_cast<py::ssize_t>(kept->size()), kept->data(), owner);
}

// Releases the GIL for as long as it lives. Once the interpreter is shutting down, a thread that
// wants the GIL back sleeps until the process ends; with pybind11's guards it would abort the
// process.
class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil(ReleasedGil&&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ReleasedGil& operator=(ReleasedGil&&) = delete;
  ~ReleasedGil();

  // Takes the GIL back for one call of Python's C interface, which says whether it succeeded, and
  // throws Python's exception if not. Does nothing on a thread that has not released the GIL.
  static void call_python(const std::function<bool()>& call);
};

// Calls `work` without the GIL and returns its result.
template <class Work>
auto without_gil(Work work) {
  const ReleasedGil released;
  return work();
}

}  // namespace gapforest::bindings
