// The least test harness that will do, so that the tests need nothing but a compiler.
#pragma once

#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

inline std::vector<std::pair<const char*, void (*)()>> all_tests;

#define TEST(name)                                                               \
  static void name();                                                            \
  static const bool name##_listed = (all_tests.emplace_back(#name, name), true); \
  static void name()

#define CHECK(...) \
  if (!(__VA_ARGS__)) throw std::logic_error(std::to_string(__LINE__) + ": " #__VA_ARGS__)

inline bool near(double a, double b, double tolerance) { return std::abs(a - b) <= tolerance; }

template <class Error>
bool throws(auto action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}
