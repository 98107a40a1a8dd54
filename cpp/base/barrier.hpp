#pragma once

namespace gapforest::base {

// Forces an integer into a general register, and hides its value from the optimiser. This stops the
// compiler from assembling scalar loads into a vector lane by lane, which is slower.
template <class T>
[[gnu::always_inline]] inline void optimization_barrier(T& variable) {
  asm volatile("" : "+r"(variable));
}

}  // namespace gapforest::base
