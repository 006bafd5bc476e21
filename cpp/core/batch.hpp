// The work of one call: batches of learners that share a kernel, and what to record of them.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/interface.hpp"

namespace tdlab {

// A caller's array, with a contiguous row for each setting (or pack of settings) and run.
struct Grid {
  std::byte* data = nullptr;
  i64 setting_stride = 0;
  i64 run_stride = 0;

  template <class T = double>
  T* at(i64 setting, i64 run) const {
    return reinterpret_cast<T*>(data + setting * setting_stride + run * run_stride);
  }
};

// One run of one setting, or of a pack of up to eight when the setup has lanes.
struct Unit {
  i64 run, pack, first_setting;
  int n_settings;
};

// Something to write out at each checkpoint: a learned field, or "weights" or "reward_rate" for
// the estimate's.
struct History {
  std::string_view name;
  Grid values;  // [checkpoint][entry]
};

// A kernel, and the record of bytes in which it works on a unit. Records last only while a thread
// has the unit; between calls, its state is the caller's named arrays.
struct Machine {
  Setup setup;
  Kernel kernel;
  Layout layout;
  i64 period;  // a kernel that lags is settled at least this often; 0 for the others
  std::shared_ptr<Buffer<double>> overlaps;
  int weights_index = 0;  // among the layout's fields

  int lanes() const { return setup.lanes ? kLanes : 1; }
  bool acts() const { return setup.choices.n_actions > 0; }
  // With the caller. An agent reads a little past its weights, and so keeps them in its record.
  bool shares_weights() const { return kernel.in_place && !setup.lanes && !acts(); }
  const Field* field(std::string_view name) const;

  // The step at which a unit that was settled at this one is next settled.
  i64 next_settling(i64 steps) const;
};

Machine make_machine(const Target& target, const char* rule, Setup setup, i64 n_time_averages);

struct Batch : Machine {
  i64 n_settings = 0;
  i64 first_run = 0;
  i64 n_runs = 0;
  std::vector<Grid> state = {};  // for each field; observed ones have a row for each pack
  const u32* id_by_outcome = nullptr;

  std::vector<Form> forms = {};
  const u32* form_of = nullptr;  // [setting][metric]
  Grid overflowed_at = {};       // NaN until then
  Grid scores = {};              // [metric][checkpoint]; those after an overflow are left alone
  Grid final_scores = {}, rates = {};
  Grid estimates = {};  // none if the kernel works in place
  std::vector<History> histories = {};
  Grid totals = {};  // in control: [mark], for each pack

  i64 n_packs() const { return (n_settings + lanes() - 1) / lanes(); }
  i64 n_units() const { return n_packs() * n_runs; }
  Unit unit(i64 index) const {
    const i64 pack = index % n_packs();
    const i64 first = pack * lanes();
    return {index / n_packs(), pack, first, int(std::min<i64>(lanes(), n_settings - first))};
  }
};

struct Plan {
  const Target* target;
  u64 seed;
  i64 horizon;  // where to stop, in steps or episodes
  bool by_episode;
  std::span<const i64> checkpoints;  // increasing, from where the units stand up to the horizon
  i64 n_metrics;
  const i64* marks = &kNever;  // where agents write their totals; the last is kNever

  i64 checkpoint(i64 index) const {
    return index < std::ssize(checkpoints) ? checkpoints[index] : kNever;
  }
};

inline i64 padded(i64 n) { return (n + kLanes - 1) / kLanes * kLanes; }

}  // namespace tdlab
