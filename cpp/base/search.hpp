#pragma once

namespace gapforest::base {

// How many of 0 .. count - 1 satisfy `holds`, given that those come first. Unlike the standard
// searches, this does not branch on what it finds.
template <class Holds>
int count_leading(int count, Holds holds) {
  if (count == 0) return 0;
  int first = 0;
  for (; count > 1; count -= count / 2) first += holds(first + (count / 2)) ? count / 2 : 0;
  return first + static_cast<int>(holds(first));
}

}  // namespace gapforest::base
