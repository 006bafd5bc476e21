// Runs every kernel of control, for the sanitizers.
#include "learners.hpp"

using namespace tdlab;

namespace {

// Under a fixed behaviour, a ring's two moves are its two actions. A greedy agent has a row for
// each.
struct Task {
  static constexpr int kPairs = 2 * kStates;
  const World world;
  std::vector<i64> offsets = std::vector<i64>(kPairs + 1);
  std::vector<double> ones = std::vector<double>(kPairs, 1), limits;
  std::vector<u32> columns;
  bool greedy;

  Task(bool episodic, bool acts_greedily)
      : world(episodic, 1 + acts_greedily), greedy(acts_greedily) {
    for (u32 pair = 0; pair < kPairs; ++pair) {
      offsets[pair + 1] = pair + 1;
      columns.push_back(pair % 10);
    }
    for (int i = 0; i < kStates * kLanes; ++i)
      limits.push_back(i % kLanes < 2 ? INFINITY : -INFINITY);
  }

  Setup setup(bool table, bool states_alike) const {
    Setup setup = world.setup(Storage::identity);
    setup.features = {Storage::sparse, kPairs, 10, ones.data(), offsets.data(), columns.data(), 0};
    if (table) setup.features = {Storage::identity, kPairs, kPairs, nullptr, nullptr, nullptr, 0};
    if (!greedy) setup.model.row_of_rank = setup.model.outcome_of_rank;
    setup.choices = {2, greedy, limits.data(), states_alike ? 0 : kLanes, nullptr};
    return setup;
  }
};

}  // namespace

TEST(every_agent_agrees_with_itself_when_split_and_in_each_loop) {
  for (const char* rule :
       {"q_learning", "sarsa", "expected_sarsa", "double_q_learning", "replay_q_learning"}) {
    for (int bits = 0; bits < 16; ++bits) {
      const bool episodic = bits & 1, greedy = bits & 2, table = bits & 4;
      const Task task(episodic, greedy);
      const auto setup = [&](bool states_alike) {
        Setup setup = task.setup(table, states_alike);
        setup.traced = bits & 8;
        setup.lanes = bits & 8 && !greedy;
        setup.sizes.scheme = setup.lanes ? Scheme::reverse : Scheme(bits % 4);
        return setup;
      };
      const i64 split_at = episodic ? 8 : 550, horizon = episodic ? 24 : 700;
      for (const Target* target : available_targets()) {
        Learners whole(*target, rule, setup(true), task.world);
        Learners split(*target, rule, setup(false), task.world);
        split.run_to(split_at, 3, episodic);
        CHECK(split.run_to(horizon, 7, episodic) == whole.run_to(horizon, 1, episodic));
        CHECK(std::abs(whole.weights[0] + whole.weights[1]) > 1e-6);
      }
    }
  }
}
