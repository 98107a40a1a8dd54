target_sources(core PRIVATE
  candidates/axis.cpp
  candidates/bin_refiner.cpp
  candidates/level_order.cpp
  candidates/levels.cpp
  candidates/missing.cpp
  candidates/oblique.cpp
  candidates/projector.cpp
  candidates/random.cpp
  candidates/random_cuts.cpp
  candidates/tree_orders.cpp
  contest.cpp
  exact/median_sweep.cpp
  exact/scorer.cpp
  exact/search.cpp
  fetch/column_reader.cpp
  fetch/sparse_reader.cpp
  finder.cpp
  panel/panel.cpp
  panel/search.cpp
  screen/quantized_targets.cpp
  screen/search.cpp
  splitters.cpp)
add_kernels(exact/kernels.cpp fetch/kernels.cpp kernels.cpp panel/kernels.cpp screen/kernels.cpp)
