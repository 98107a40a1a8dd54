target_sources(_core PRIVATE
  base.cpp
  convert.cpp
  data.cpp
  explain.cpp
  model.cpp
  module.cpp
  oob.cpp
  predict.cpp
  proximity.cpp
  train.cpp)
