// Runs every kernel, which is what the sanitizers need. The Python tests check the rules' formulas.
#include <cstring>

#include "core/sample.hpp"
#include "kernels/sampling/outcome_id.hpp"
#include "learners.hpp"

using namespace tdlab;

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
