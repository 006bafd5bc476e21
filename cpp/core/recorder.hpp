// Scores a unit's estimates, notices overflow, and writes out histories and the final estimate.
#pragma once

#include "core/batch.hpp"
#include "core/buffer.hpp"

namespace tdlab {

class Recorder {
 public:
  // `tape_length` is the most estimates that it is given at once.
  Recorder(const Plan& plan, const Batch& batch, i64 tape_length);

  // Whether checkpoints are read off the tape, so that learning need not pause for them.
  bool skims() const { return skims_; }
  bool is_alive(const Unit& unit) const;  // some lane has not overflowed

  // Takes the estimates before a stretch of steps, the first of which the cursor stands at.
  // Returns the next checkpoint's index.
  i64 read_tape(const Unit& unit, const Cursor& cursor, i64 length, i64 checkpoint);
  void record(const Unit& unit, const Cursor& cursor, i64 checkpoint);
  void finish(const Unit& unit, const Cursor& cursor);

 private:
  // Checkpoints from `first` up to `last`, where the tape's entry 0 stands for the time `origin`.
  struct Stops {
    i64 first, last, origin;
  };

  Tape estimate(const Cursor& cursor);
  const Form& form(i64 setting, i64 metric) const;
  void score(const Unit& unit, i64 metric, const Tape& tape);
  void note_overflow(const Unit& unit, const Tape& tape, std::span<const i64> times, i64 origin);
  void score_now(const Unit& unit, const Cursor& cursor, const Tape& now, auto place);
  void write_scores(const Unit& unit, i64 metric, Stops stops);
  void write_history(const Unit& unit, const Cursor& cursor, const Tape& now, i64 checkpoint);

  const Plan& plan_;
  const Batch& batch_;
  const i64 n_features_;
  const int lanes_;
  const Field* totals_;
  const bool skims_;
  double rates_[kLanes] = {};
  Buffer<double> space_, scores_, other_scores_;
  Buffer<std::byte> settled_;
};

}  // namespace tdlab
