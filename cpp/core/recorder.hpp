// Scores a unit's weights at checkpoints, notices divergence, and writes the final weights.
#pragma once

#include "core/batch.hpp"
#include "core/buffer.hpp"

namespace tdlab {

class Recorder {
 public:
  Recorder(const Plan& plan, const Batch& batch);

  // Whether some metric averages over every step, so that `tally` must precede each.
  bool every_step() const { return averaged_metric_ >= 0; }
  void tally(i64 unit, const Cursor& cursor);

  // Returns false once all the unit's lanes have diverged.
  bool record(i64 unit, i64 index, const Cursor& cursor);
  void finish(i64 unit, const Cursor& cursor);

 private:
  void each_lane(const Cursor& cursor, auto visit);
  const Form& form(i64 unit, int lane, i64 metric) const;
  bool alive(const Cursor& cursor, int lane, const double* weights, i64 when) const;

  const Plan& plan_;
  const Batch& batch_;
  const i64 n_features_;
  i64 averaged_metric_ = -1;
  Buffer<double> space_, lane_;
};

}  // namespace tdlab
