// Runs every kernel, which is what the sanitizers need. The Python tests check the rules' formulas.
#include <algorithm>
#include <cstring>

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
    return {model,  features[int(storage)], {1, 0, false}, {3, 9}, false, false, false, false,
            nullptr};
  }
};

struct Learners {
  const Target& target;
  Batch batch;
  Buffer<std::byte> records;
  std::vector<double> weights, rates;

  Learners(const Target& on, const char* rule, const Setup& setup)
      : target(on),
        batch(make_batch(on, rule, setup)),
        records(kRuns * batch.layout.size),
        weights(kRuns * batch.lanes() * setup.features.n_columns),
        rates(kRuns * batch.lanes()) {
    batch.records = records.data(), batch.n_units = kRuns;
    batch.weights = weights.data(), batch.rates = rates.data();
    for (int run = 0; run < kRuns; ++run) batch.position(run).run = run;
    set("alpha", 0.05), set("beta", 0.02), set("radius", 0.3), set("ridge", 1), set("eta", 0.5);
    set("lam", setup.traced ? 0.6 : 0), set("regularization", 1);
  }

  void set(const char* name, double value) {
    for (const Field& field : std::span(batch.layout.fields, batch.layout.n_fields)) {
      for (int run = 0; run < kRuns && !std::strcmp(field.name, name); ++run) {
        std::byte* at = &records[run * batch.layout.size + field.offset];
        std::fill_n(reinterpret_cast<double*>(at), field.count, value);
      }
    }
  }

  const std::vector<double>& run_to(
      i64 horizon, int threads, bool by_episode = false,
      const std::function<void(i64)>& poll = [](i64) {}) {
    run({&target, 9, horizon, by_episode, {}, 0, {}}, {&batch, 1}, threads, poll);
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
    CHECK(all_near(Learners(*target, "td", world.setup(Storage::identity)).run_to(2000, 2),
                   expected));
  }
}

TEST(every_kernel_agrees_with_the_others_and_with_itself_when_split) {
  const World worlds[] = {World(false), World(true)};
  for (const char* rule :
       {"td", "replacing_td", "true_online_td", "n_step_td", "gradient_td", "emphatic_td",
        "differential_td", "mean_adjusted_td", "replay_td", "counted_replay_td", "lstd"}) {
    for (int bits = 0; bits < 16; ++bits) {
      const bool episodic = bits & 8;
      const i64 horizon = episodic ? 60 : 1200;
      std::vector<double> on_features;
      for (const Storage storage : {Storage::identity, Storage::dense, Storage::sparse}) {
        Setup setup = worlds[episodic].setup(storage);
        setup.lanes = bits & 1 && std::strcmp(rule, "lstd"), setup.traced = bits & 2;
        setup.extras = setup.average = bits & 4, setup.schedule.power = episodic ? 0.1 : 0;
        if (!std::strcmp(rule, "gradient_td")) setup.sizes[0] = episodic;
        const auto expected =
            Learners(*available_targets().back(), rule, setup).run_to(horizon, 1, episodic);
        CHECK(std::abs(expected[0]) > 1e-6);
        if (storage == Storage::sparse) CHECK(all_near(expected, on_features));
        on_features = expected;
        for (const Target* target : available_targets()) {
          Learners whole(*target, rule, setup), split(*target, rule, setup);
          split.run_to(horizon / 7, 3, episodic);
          CHECK(split.run_to(horizon, 2, episodic) == whole.run_to(horizon, 1, episodic));
          CHECK(all_near(whole.weights, expected));
        }
      }
    }
  }
}

TEST(an_exception_from_the_poll_stops_every_thread) {
  const World world(false);
  Learners learners(active_target(), "td", world.setup(Storage::dense));
  const auto interrupt = [](i64) { throw std::runtime_error("stop"); };
  CHECK(throws<std::runtime_error>([&] { learners.run_to(i64(1) << 60, 3, false, interrupt); }));
}
