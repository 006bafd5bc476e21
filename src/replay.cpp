#include <cstring>

#include "arrays.hpp"
#include "core/replay_buffer.hpp"

namespace tdlab::bindings {
namespace {

// Converts nothing and stores nothing unless all five are plain, valid scalars.
bool add_scalars(ReplayBuffer& buffer, py::handle state, py::handle reward, py::handle next_state,
                 py::handle discount, py::handle ratio) {
  for (const py::handle& x : {state, reward, next_state, discount, ratio}) {
    if (py::isinstance<py::array>(x)) return false;
  }
  const auto whole = [](py::handle x) {
    return PyErr_Occurred() ? -1 : PyLong_AsLongLong(x.ptr());
  };
  const auto real = [](py::handle x) { return PyErr_Occurred() ? -1 : PyFloat_AsDouble(x.ptr()); };
  const Stored t{whole(state), whole(next_state), real(reward), real(discount), real(ratio)};
  const bool valid = !PyErr_Occurred() && t.state >= 0 && t.next_state >= 0 &&
                     std::isfinite(t.reward) && t.discount >= 0 && t.discount <= 1 &&
                     t.ratio >= 0 && std::isfinite(t.ratio);
  PyErr_Clear();
  if (valid) buffer.add(t);
  return valid;
}

void add_arrays(ReplayBuffer& buffer, Array<i64> state, Array<double> reward, Array<i64> next_state,
                Array<double> discount, Array<double> ratio) {
  for (const auto size : {reward.size(), next_state.size(), discount.size(), ratio.size()}) {
    require(size == state.size(), "the arrays differ in length");
  }
  for (i64 i = 0, n = state.size(); i < n; ++i) {
    buffer.add({state.data()[i], next_state.data()[i], reward.data()[i], discount.data()[i],
                ratio.data()[i]});
  }
}

py::tuple sample_arrays(ReplayBuffer& buffer, i64 n) {
  Array<i64> state(n), next_state(n);
  Array<double> reward(n), discount(n), ratio(n);
  buffer.sample(n, [s = state.mutable_data(), r = reward.mutable_data(),
                    next = next_state.mutable_data(), d = discount.mutable_data(),
                    rho = ratio.mutable_data()](i64 i, const Stored& t) {
    s[i] = t.state, r[i] = t.reward, next[i] = t.next_state, d[i] = t.discount, rho[i] = t.ratio;
  });
  return py::make_tuple(state, reward, next_state, discount, ratio);
}

py::tuple get_state(const ReplayBuffer& buffer) {
  const auto bytes = [](const auto* x, std::size_t n) {
    return py::bytes(reinterpret_cast<const char*>(x), n * sizeof *x);
  };
  return py::make_tuple(buffer.ring.capacity, buffer.ring.head, bytes(&buffer.stream, 1),
                        bytes(buffer.entries.data(), buffer.ring.size));
}

std::unique_ptr<ReplayBuffer> set_state(const py::tuple& saved) {
  const auto [capacity, head, stream, entries] =
      saved.cast<std::tuple<u32, u32, std::string, std::string>>();
  const u32 size = u32(entries.size() / sizeof(Stored));
  require(head < capacity && entries.size() <= capacity * sizeof(Stored) &&
              stream.size() == sizeof(Stream),
          "the pickled ReplayBuffer is damaged");
  auto buffer = std::make_unique<ReplayBuffer>(capacity, 0);
  buffer->ring = {capacity, head, size};
  std::memcpy(&buffer->stream, stream.data(), stream.size());
  std::memcpy(buffer->entries.data(), entries.data(), entries.size());
  return buffer;
}

// The ring slots that a replay learner draws: (steps, batch_size).
Array<u32> replay_slots(u64 seed, i64 run, u32 buffer_size, i64 batch_size, i64 steps) {
  using namespace baseline;
  require(buffer_size > 0 && batch_size > 0, "the sizes must be positive");
  Array<u32> result({steps, batch_size});
  Stream stream;
  baseline::seed(stream, run_key(seed, run), Purpose::replay);
  const i64 together = batches_per_draw(batch_size) * batch_size;
  Buffer<u32> slots(whole_draws(together));
  for (i64 first = 0; first < result.size(); first += together) {
    draw_slots(stream, buffer_size, together, slots.data());
    std::copy_n(slots.data(), lesser(together, result.size() - first),
                result.mutable_data() + first);
  }
  return result;
}

}  // namespace

void bind_replay(py::module_& module) {
  py::class_<ReplayBuffer>(module, "Ring")
      .def(py::init<u32, u64>(), py::kw_only(), "capacity"_a, "seed"_a)
      .def("add_scalars", &add_scalars, "state"_a, "reward"_a, "next_state"_a, "discount"_a,
           "ratio"_a)
      .def("add_arrays", &add_arrays, py::kw_only(), "state"_a, "reward"_a, "next_state"_a,
           "discount"_a, "ratio"_a)
      .def("sample", &sample_arrays, "batch_size"_a)
      .def("__len__", [](const ReplayBuffer& buffer) { return buffer.ring.size; })
      .def(py::pickle(&get_state, &set_state));
  module.def("replay_slots", &replay_slots, "seed"_a, "run"_a, "buffer_size"_a, "batch_size"_a,
             "steps"_a);
}

}  // namespace tdlab::bindings
