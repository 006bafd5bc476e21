// A small world, and learners in it, as Python would set them up.
#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "check.hpp"
#include "core/runner.hpp"
#include "core/table.hpp"
#include "core/targets.hpp"

namespace tdlab {

constexpr int kStates = 11, kRuns = 7;

// A biased ring. In the episodic one, a step from state 0 ends the episode. With two rows for a
// state, each move has its own.
struct World {
  std::vector<i64> offsets{0}, row_starts{0};
  std::vector<double> chance, reward, discount, dense, entries;
  std::vector<u32> next, columns;
  bool last[2 * kStates];
  AliasTable starts;
  std::unique_ptr<Table> table;
  Model model;

  explicit World(bool episodic, int rows_per_state = 1) : dense(kStates * 8) {
    for (u32 s = 0; s < kStates; ++s) {
      for (u32 side = 0; side < 2; ++side) {
        last[next.size()] = episodic && s == 0;
        discount.push_back(last[next.size()] ? 0 : 0.9);
        next.push_back((s + (side ? 1 : kStates - 1)) % kStates);
        chance.push_back(rows_per_state == 2 ? 1 : side ? 0.75 : 0.25);
        if (rows_per_state == 2 && side == 0) offsets.push_back(std::ssize(next));
        reward.push_back(std::sin(s + side));
        columns.push_back((s + side) % 5), entries.push_back(1);
        dense[s * 8 + columns.back()] = 1;
      }
      offsets.push_back(std::ssize(next)), row_starts.push_back(std::ssize(columns));
    }
    const double one[] = {1}, halves[] = {0.5, 0.5};
    const i64 two[] = {0, 2};
    starts = AliasTable({two, halves, std::span(next).subspan(6, 2), {}}, kStates * rows_per_state);
    table =
        std::make_unique<Table>(Rows{offsets, chance, next, reward}, Details{discount, one, last});
    model = table->model(episodic ? Source::walk_with_restarts : Source::walk, &starts);
  }

  Setup setup(Storage storage) const {
    const Matrix features[] = {
        {storage, kStates, kStates, nullptr, nullptr, nullptr, 0},
        {storage, kStates, 5, dense.data(), nullptr, nullptr, std::sqrt(2.0)},
        {storage, kStates, 5, entries.data(), row_starts.data(), columns.data(), 0}};
    Setup setup{};
    setup.model = model;
    setup.features = features[int(storage)];
    setup.schedules[0] = setup.schedules[1] = {1, 0, false};
    setup.sizes = {.buffer_size = 3,
                   .batch_size = 9,
                   .scheme = Scheme::uniform,
                   .n_steps = 3,
                   .n_parameters = 0,
                   .memory_size = 0};
    return setup;
  }
};

// Eleven settings, all alike, with the time average of the weights' squared norm as their metric.
struct Learners {
  static constexpr int kSettings = 11;
  const Target& target;
  Batch batch;
  std::vector<Buffer<double>> arrays;
  std::vector<double> weights;
  const u32 form_of[kSettings] = {};

  Learners(const Target& on, const char* rule, const Setup& setup, const World& world)
      : target(on), batch{make_machine(on, rule, setup, setup.taped)} {
    const i64 n = setup.features.n_columns;
    batch.n_settings = setup.lanes ? kSettings : 1, batch.n_runs = kRuns;
    for (const Field& field : std::span(batch.layout.fields, batch.layout.n_fields)) {
      batch.state.push_back(grid(field.count, initial(field.name)));
    }
    batch.id_by_outcome = world.table->id_by_outcome();
    const Matrix identity{Storage::identity, n, n, nullptr, nullptr, nullptr, 0};
    batch.forms = {{identity, grid(n, 1).at(0, 0), grid(n, 0).at(0, 0), nullptr, nullptr, 0, false,
                    false, false, true}};
    batch.form_of = form_of;
    batch.overflowed_at = grid(1, NAN);
    batch.final_scores = grid(1, 0), batch.rates = grid(1, 0);
    const Grid own = batch.state[batch.field("weights") - batch.layout.fields];
    batch.estimates = batch.kernel.in_place ? own : grid(n, 0);
  }

  double initial(const std::string& name) const {
    const std::map<std::string, double> settings{
        {"alpha", 0.05},
        {"beta", 0.02},
        {"epsilon", 0.5},
        {"priority", 0.6},
        {"correction", 0.4},
        {"radius", batch.setup.projected ? 0.3 : INFINITY},
        {"ridge", 1},
        {"eta", 0.5},
        {"regularization", 1},
        {"average_from", batch.setup.summed ? 20 : INFINITY},
        {"lam", batch.setup.traced ? 0.6 : 0},
        {"gtd2", !batch.setup.model.plain}};
    return settings.contains(name) ? settings.at(name) : 0;
  }

  Grid grid(i64 count, double value) {
    const i64 stride = padded(count);
    double* data = arrays.emplace_back(kSettings * kRuns * stride).data();
    for (int row = 0; row < kSettings * kRuns; ++row)
      std::fill_n(data + row * stride, count, value);
    return {reinterpret_cast<std::byte*>(data), 8 * kRuns * stride, 8 * stride};
  }

  // The last setting's estimates, and then its metric.
  const std::vector<double>& run_to(
      i64 horizon, int threads, bool by_episode = false,
      const std::function<void(i64)>& poll = [](i64) {}) {
    run({&target, 9, horizon, by_episode, {}, batch.setup.taped}, {&batch, 1}, threads, poll);
    weights.clear();
    for (int run = 0; run < kRuns; ++run) {
      const double* row = batch.estimates.at(batch.n_settings - 1, run);
      weights.insert(weights.end(), row, row + batch.setup.features.n_columns);
    }
    if (batch.setup.taped) weights.push_back(*batch.final_scores.at(batch.n_settings - 1, 0));
    return weights;
  }
};

inline bool all_near(const std::vector<double>& a, const std::vector<double>& b) {
  return std::equal(a.begin(), a.end(), b.begin(),
                    [](double x, double y) { return near(x, y, 1e-10); });
}

}  // namespace tdlab
