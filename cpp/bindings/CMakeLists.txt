target_sources(_core PRIVATE
  base.cpp
  convert.cpp
  data.cpp
  explain.cpp
  importance.cpp
  model.cpp
  module.cpp
  oob.cpp
  predict.cpp
  proximity.cpp
  sketch.cpp
  survival.cpp
  train.cpp)
