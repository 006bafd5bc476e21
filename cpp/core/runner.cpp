#include "core/runner.hpp"

#include <algorithm>
#include <chrono>
#include <future>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tdlab {
namespace {

struct Job {
  const Batch* batch;
  i64 first_unit;
  int count;
  double cost() const { return batch->kernel.cost * count; }
};

// Decaying traces and values pass through the subnormals, where some CPUs are many times slower.
// Only the call's own threads are affected.
void flush_subnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
  u64 control;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

// Equal groups, in a number that the threads share evenly; the dearest first.
std::vector<Job> make_jobs(std::span<const Batch> batches, int threads) {
  std::vector<Job> jobs;
  for (const Batch& batch : batches) {
    // Very many small groups go in bundles, which share their buffers.
    const i64 group = largest_group(batch);
    const i64 most_bundled = batch.layout.size < 16 << 10 ? 32 : 1;
    const i64 largest =
        group * std::clamp<i64>(batch.n_units() / (64 * threads * group), 1, most_bundled);
    // Whole sets of those that a kernel interleaves, if there are enough for the threads.
    const i64 together = std::min<i64>(batch.kernel.together, largest);
    const i64 grain = batch.n_units() >= 4 * together * threads || threads == 1 ? together : 1;
    const i64 grains = (batch.n_units() + grain - 1) / grain;
    const i64 rounds = (grains * grain + largest * threads - 1) / (largest * threads);
    for (i64 groups = std::min(rounds * threads, grains), first = 0; groups > 0; --groups) {
      const i64 size = (grains - first / grain) / groups * grain;
      jobs.push_back({&batch, first, int(std::min(size, batch.n_units() - first))});
      first += size;
    }
  }
  std::stable_sort(jobs.begin(), jobs.end(),
                   [](const Job& a, const Job& b) { return a.cost() > b.cost(); });
  return jobs;
}

}  // namespace

void run(const Plan& plan, std::span<const Batch> batches, int threads,
         const std::function<void(i64)>& poll) {
  const std::vector<Job> jobs = make_jobs(batches, threads);
  Signals signals;
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    flush_subnormals();
    try {
      for (std::size_t i; !signals.stopped() && (i = next++) < jobs.size();) {
        run_groups(plan, *jobs[i].batch, jobs[i].first_unit, jobs[i].count, signals);
      }
    } catch (...) {
      signals.request_stop();
      throw;
    }
  };

  std::vector<std::future<void>> workers;  // each is a thread, joined when it is destroyed
  try {
    while (workers.size() < std::min<std::size_t>(threads, jobs.size())) {
      workers.push_back(std::async(std::launch::async, work));
    }
    for (auto& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
        poll(signals.done.load(std::memory_order_relaxed));
      }
      worker.get();
    }
  } catch (...) {
    signals.request_stop();
    throw;
  }
}

}  // namespace tdlab
