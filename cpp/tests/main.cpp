#include <cstdio>

#include "check.hpp"

int main() {
  std::size_t failed = 0;
  for (const auto& [name, test] : all_tests) {
    try {
      test();
    } catch (const std::exception& error) {
      std::printf("FAILED %s, line %s\n", name, error.what());
      ++failed;
    }
  }
  std::printf("%zu passed, %zu failed\n", all_tests.size() - failed, failed);
  return failed > 0;
}
