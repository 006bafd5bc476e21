#pragma once

#include <memory>

#include "core/table.hpp"

namespace tdlab::bindings {

// A table, and the way transitions are drawn from it.
struct OwnedSource {
  std::shared_ptr<Table> table;
  AliasTable starts;
  Model model;
  std::vector<u32> row_of_rank;
};

}  // namespace tdlab::bindings
