// Runs every kernel, which is what the sanitizers need. The Python tests check the rules' formulas.
#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "check.hpp"
#include "core/runner.hpp"
#include "core/sample.hpp"
#include "core/table.hpp"
#include "core/targets.hpp"
#include "kernels/sampling/outcome_id.hpp"

using namespace tdlab;

namespace {

constexpr int kStates = 11, kRuns = 7;

// A biased ring. In the episodic one, a step from state 0 ends the episode.
struct World {
  std::vector<i64> offsets{0}, row_starts{0};
  std::vector<double> chance, reward, discount, dense, entries;
  std::vector<u32> next, columns;
  bool last[2 * kStates];
  AliasTable starts;
  std::unique_ptr<Table> table;
  Model model;

  explicit World(bool episodic) : dense(kStates * 8) {
    for (u32 s = 0; s < kStates; ++s) {
      for (u32 side = 0; side < 2; ++side) {
        last[next.size()] = episodic && s == 0;
        discount.push_back(last[next.size()] ? 0 : 0.9);
        next.push_back((s + (side ? 1 : kStates - 1)) % kStates);
        chance.push_back(side ? 0.75 : 0.25), reward.push_back(std::sin(s + side));
        columns.push_back((s + side) % 5), entries.push_back(1);
        dense[s * 8 + columns.back()] = 1;
      }
      offsets.push_back(std::ssize(next)), row_starts.push_back(std::ssize(columns));
    }
    const double one[] = {1}, halves[] = {0.5, 0.5};
    const i64 two[] = {0, 2};
    starts = AliasTable({two, halves, std::span(next).subspan(6, 2), {}}, kStates);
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
    setup.sizes = {
        .buffer_size = 3, .batch_size = 9, .n_steps = 3, .n_parameters = 0, .memory_size = 0};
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
    const std::map<std::string, double> settings{{"alpha", 0.05},
                                                 {"beta", 0.02},
                                                 {"radius", 0.3},
                                                 {"ridge", 1},
                                                 {"eta", 0.5},
                                                 {"regularization", 1},
                                                 {"average_from", 20},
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

bool all_near(const std::vector<double>& a, const std::vector<double>& b) {
  return std::equal(a.begin(), a.end(), b.begin(),
                    [](double x, double y) { return near(x, y, 1e-10); });
}

}  // namespace

TEST(td_matches_a_plain_loop) {
  const World world(false);
  for (const Target* target : available_targets()) {
    std::vector<double> expected(kRuns * kStates);
    sample(*target, world.model, 9, 0, kRuns, 2000, [&](i64 run, i64, const u32* ids, i64 n) {
      double* v = &expected[run * kStates];
      for (const u32 id : std::span(ids, n)) {
        const u32 outcome = world.table->outcome_by_rank()[baseline::rank_of(id)], s = outcome / 2;
        v[s] += 0.05 * (world.reward[outcome] + 0.9 * v[world.next[outcome]] - v[s]);
      }
    });
    CHECK(all_near(Learners(*target, "td", world.setup(Storage::identity), world).run_to(2000, 2),
                   expected));
  }
}

TEST(every_kernel_agrees_with_the_others_and_with_itself_when_split) {
  const World worlds[] = {World(false), World(true)};
  for (const char* rule :
       {"td", "replacing_td", "true_online_td", "n_step_td", "gradient_td", "emphatic_td",
        "differential_td", "mean_adjusted_td", "replay_td", "lstd"}) {
    for (int bits = 0; bits < 16; ++bits) {
      const bool episodic = bits & 8;
      // Kernels settle before the split: in every run of steps, and in some runs of episodes.
      const i64 split_at = episodic ? 8 : 550, horizon = episodic ? 24 : 700;
      std::vector<double> on_features;
      for (const Storage storage : {Storage::identity, Storage::dense, Storage::sparse}) {
        const World& world = worlds[episodic];
        Setup setup = world.setup(storage);
        setup.lanes = bits & 1 && std::strcmp(rule, "lstd"), setup.traced = bits & 2;
        setup.summed = setup.projected = bits & 4, setup.taped = episodic;
        setup.schedules[0].power = setup.schedules[1].power = episodic ? 0.1 : 0;
        setup.warmup = std::strstr(rule, "replay") ? setup.sizes.buffer_size : 0;
        setup.one_trace = bits & 2 && !episodic;
        setup.sizes.batch_size =
            std::array{9, 9, 90, 300}[bits % 3 + episodic];  // each way to draw
        const auto expected =
            Learners(*available_targets().back(), rule, setup, world).run_to(horizon, 1, episodic);
        CHECK(std::abs(expected[0]) > 1e-6);
        if (storage == Storage::sparse) CHECK(all_near(expected, on_features));
        on_features = expected;
        for (const Target* target : available_targets()) {
          Learners whole(*target, rule, setup, world), split(*target, rule, setup, world);
          split.run_to(split_at, 3, episodic);
          CHECK(split.run_to(horizon, 2, episodic) == whole.run_to(horizon, 1, episodic));
          CHECK(all_near(whole.weights, expected));
        }
      }
    }
  }
}

TEST(an_exception_from_the_poll_stops_every_thread) {
  const World world(false);
  Learners learners(active_target(), "td", world.setup(Storage::dense), world);
  const auto interrupt = [](i64) { throw std::runtime_error("stop"); };
  CHECK(throws<std::runtime_error>([&] { learners.run_to(i64(1) << 60, 3, false, interrupt); }));
}
