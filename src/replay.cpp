#include <algorithm>
#include <cstring>

#include "arrays.hpp"
#include "core/replay_buffer.hpp"

namespace tdlab::bindings {
namespace {

// Converts nothing and stores nothing unless all are plain, valid scalars.
bool add_scalars(ReplayBuffer& buffer, py::handle state, py::handle reward, py::handle next_state,
                 py::handle discount, py::handle ratio, py::handle action) {
  for (const py::handle& x : {state, reward, next_state, discount, ratio, action}) {
    if (py::isinstance<py::array>(x)) return false;
  }
  const auto whole = [](py::handle x) {
    return PyErr_Occurred() ? -1 : PyLong_AsLongLong(x.ptr());
  };
  const auto real = [](py::handle x) { return PyErr_Occurred() ? -1 : PyFloat_AsDouble(x.ptr()); };
  const bool acted = !action.is_none();
  const Stored t{whole(state),      acted ? whole(action) : -1,
                 whole(next_state), real(reward),
                 real(discount),    real(ratio)};
  const bool valid = !PyErr_Occurred() && (t.action >= 0 || !acted) && t.state >= 0 &&
                     t.next_state >= 0 && std::isfinite(t.reward) && t.discount >= 0 &&
                     t.discount <= 1 && t.ratio >= 0 && std::isfinite(t.ratio);
  PyErr_Clear();
  if (valid) buffer.add(t);
  return valid;
}

void add_arrays(ReplayBuffer& buffer, Array<i64> state, Array<double> reward, Array<i64> next_state,
                Array<double> discount, Array<double> ratio, Array<i64> action) {
  for (const auto size :
       {action.size(), reward.size(), next_state.size(), discount.size(), ratio.size()}) {
    require(size == state.size(), "the arrays differ in length");
  }
  for (i64 i = 0, n = state.size(); i < n; ++i) {
    buffer.add({state.data()[i], action.data()[i], next_state.data()[i], reward.data()[i],
                discount.data()[i], ratio.data()[i]});
  }
}

// Puts a batch's arrays in `columns`, by name.
void sample_into(ReplayBuffer& buffer, i64 n, py::dict columns) {
  std::vector<u32> slots(baseline::whole_draws(n));
  std::vector<double> weights(buffer.is_prioritized() * slots.size());
  buffer.draw(n, slots.data(), weights.data());
  const auto put = [&](const char* name, auto entry) {
    Array<decltype(entry(0))> array(n);
    auto* out = array.mutable_data();
    for (i64 i = 0; i < n; ++i) out[i] = entry(i);
    columns[name] = array;
  };
  const auto put_member = [&](const char* name, auto member) {
    put(name, [&](i64 i) { return buffer.entries[slots[i]].*member; });
  };
  put_member("state", &Stored::state);
  put_member("reward", &Stored::reward);
  put_member("next_state", &Stored::next_state);
  put_member("discount", &Stored::discount);
  put_member("ratio", &Stored::ratio);
  if (buffer.has_actions) put_member("action", &Stored::action);
  if (!buffer.is_prioritized()) return;
  put("index", [&](i64 i) { return i64(slots[i]); });
  put("weight", [&](i64 i) { return weights[i]; });
}

// Changes nothing unless all are valid.
bool update_priorities(ReplayBuffer& buffer, Array<i64> index, Array<double> errors) {
  const auto stored = [&](i64 slot) { return slot >= 0 && slot < buffer.ring.size; };
  const auto finite = [](double error) { return std::isfinite(error); };
  if (!buffer.is_prioritized() || index.size() != errors.size() ||
      !std::ranges::all_of(view(index), stored) || !std::ranges::all_of(view(errors), finite)) {
    return false;
  }
  const std::vector<u32> slots(index.data(), index.data() + index.size());
  std::vector<double> padded(baseline::whole_draws(index.size()));
  std::ranges::copy(view(errors), padded.begin());
  buffer.priorities.update(index.size(), slots.data(), padded.data());
  return true;
}

py::tuple get_state(const ReplayBuffer& buffer) {
  const auto bytes = [](const auto* x, std::size_t n) {
    return py::bytes(reinterpret_cast<const char*>(x), n * sizeof *x);
  };
  const auto& priorities = buffer.priorities;
  return py::make_tuple(buffer.ring.capacity, buffer.ring.head, bytes(&buffer.stream, 1),
                        bytes(buffer.entries.data(), buffer.ring.size), buffer.has_actions,
                        buffer.scheme, priorities.exponent, priorities.correction,
                        priorities.largest, bytes(buffer.sums.data(), buffer.sums.size()),
                        buffer.uniform.key, buffer.uniform.used);
}

std::unique_ptr<ReplayBuffer> set_state(const py::tuple& saved) {
  using std::string;
  const auto [capacity, head, stream, entries, has_actions, scheme, exponent, correction, largest,
              sums, key, used] = saved.cast<std::tuple<u32, u32, string, string, bool, Scheme,
                                                       double, double, double, string, u64, u64>>();
  auto buffer = std::make_unique<ReplayBuffer>(capacity, 0, scheme, exponent, correction);
  require(head < capacity && entries.size() <= capacity * sizeof(Stored) &&
              stream.size() == sizeof(Stream) &&
              sums.size() == buffer->sums.size() * sizeof(double),
          "the pickled ReplayBuffer is damaged");
  buffer->ring = {capacity, head, u32(entries.size() / sizeof(Stored))};
  buffer->has_actions = has_actions;
  buffer->priorities.largest = largest;
  buffer->uniform = {key, used};
  std::memcpy(&buffer->stream, stream.data(), stream.size());
  std::memcpy(buffer->entries.data(), entries.data(), entries.size());
  std::memcpy(buffer->sums.data(), sums.data(), sums.size());
  return buffer;
}

// The ring slots that a replay learner draws: (steps, batch_size). With `filling`, its first
// buffer_size steps draw among the transitions so far.
Array<u32> replay_slots(u64 seed, i64 run, u32 buffer_size, i64 batch_size, i64 steps,
                        bool filling) {
  using namespace baseline;
  require(buffer_size > 0 && batch_size > 0, "the sizes must be positive");
  Array<u32> result({steps, batch_size});
  Stream stream;
  baseline::seed(stream, run_key(seed, run), Purpose::replay);
  Buffer<u32> slots(whole_draws(batches_per_draw(batch_size) * batch_size));
  for (i64 step = 0; step < steps;) {
    const bool full = !filling || step >= buffer_size;
    const i64 n = full ? batches_per_draw(batch_size) : 1;
    draw_slots(stream, full ? buffer_size : u32(step + 1), n * batch_size, slots.data());
    std::copy_n(slots.data(), lesser(n, steps - step) * batch_size, result.mutable_data(step));
    step += n;
  }
  return result;
}

}  // namespace

void bind_replay(py::module_& module) {
  py::class_<ReplayBuffer>(module, "Ring")
      .def(py::init<u32, u64, Scheme, double, double>(), py::kw_only(), "capacity"_a, "seed"_a,
           "scheme"_a, "priority"_a, "correction"_a)
      .def("add_scalars", &add_scalars, "state"_a, "reward"_a, "next_state"_a, "discount"_a,
           "ratio"_a, "action"_a)
      .def("add_arrays", &add_arrays, py::kw_only(), "state"_a, "reward"_a, "next_state"_a,
           "discount"_a, "ratio"_a, "action"_a)
      .def("sample_into", &sample_into, "batch_size"_a, "columns"_a)
      .def("update_priorities", &update_priorities, "index"_a, "errors"_a)
      .def("__len__", [](const ReplayBuffer& buffer) { return buffer.ring.size; })
      .def(py::pickle(&get_state, &set_state));
  module.def("replay_slots", &replay_slots, "seed"_a, "run"_a, "buffer_size"_a, "batch_size"_a,
             "steps"_a, "filling"_a = false);
}

}  // namespace tdlab::bindings
