"""A process together with features: the fixed points and the mean update of TD."""

from functools import cached_property

from numpy.typing import ArrayLike

from tdlab._evaluation import metrics
from tdlab._evaluation.aim import Aim
from tdlab._evaluation.basis import Basis
from tdlab._evaluation.forms import Form
from tdlab._evaluation.mean_update import MeanUpdate
from tdlab._evaluation.span import Span
from tdlab._evaluation.splitting import Splitting
from tdlab._models.mdp import MDP
from tdlab._models.mrp import MRP
from tdlab._support import checks as check
from tdlab._support.immutable import Immutable
from tdlab._support.types import Array, Matrix, MatrixLike

_MOST_CACHED = 256  # forms and fixed points; a long sweep of lam must not fill the memory


class Problem(Immutable):
    """Policy evaluation on an MRP, or control on an MDP.

    Parameters
    ----------
    mrp : MRP or MDP
    features : array, scipy.sparse matrix or DataFrame, (S, K), optional
        Phi. None is the tabular problem. In control each action has K weights of its own.
    """

    model: MRP | MDP
    basis: Basis

    def __init__(self, mrp: MRP | MDP, features: MatrixLike | None = None) -> None:
        check.instance("mrp", mrp, MDP if isinstance(mrp, MDP) else MRP, remedy="an MRP or an MDP")
        self._set(model=mrp, basis=Basis(features, mrp.n_states, mrp.states))

    @classmethod
    def from_basis(cls, model: MRP | MDP, basis: Basis) -> "Problem":
        problem = cls.__new__(cls)
        problem._set(model=model, basis=basis)
        return problem

    @property
    def mrp(self) -> MRP:
        """The process that is evaluated."""
        return check.instance(
            "the problem",
            self.model,
            MRP,
            remedy="an MRP; an MDP gives one through .with_policy(...)",
        )

    @property
    def mdp(self) -> MDP:
        """The process that is controlled."""
        return check.instance(
            "the problem", self.model, MDP, remedy="an MDP, which has actions to choose"
        )

    @cached_property
    def pair_basis(self) -> Basis:
        return self.basis.for_actions(self.mdp.n_actions)

    def on(self, mrp: MRP) -> "Problem":
        return self if mrp is self.mrp else Problem.from_basis(mrp, self.basis)

    def __repr__(self) -> str:
        kind = "tabular" if self.features is None else f"n_features={self.n_features}"
        return f"Problem({self.model}, {kind})"

    @property
    def features(self) -> Matrix | None:
        """Phi, or None for a table."""
        return self.basis.features

    @property
    def n_features(self) -> int:
        """K; for a table, the number of states."""
        return self.basis.n_features

    @cached_property
    def span(self) -> Span:
        return Span.of(self.features, self.mrp.stationary)

    @cached_property
    def _updates(self) -> dict[Aim, MeanUpdate]:
        return {}

    @cached_property
    def _forms(self) -> dict[tuple[str, Aim], Form]:
        return {}

    def update_for(self, aim: Aim) -> MeanUpdate:
        if len(self._updates) > _MOST_CACHED:
            self._updates.clear()
        fresh = MeanUpdate(self.mrp, self.basis, aim, find_span=lambda: self.span)
        return self._updates.setdefault(aim, fresh)

    def form_for(self, metric: str, aim: Aim) -> Form:
        aim = metrics.relevant(metric, aim, tabular=self.features is None)
        if (form := self._forms.get((metric, aim))) is None:
            if len(self._forms) > _MOST_CACHED:
                self._forms.clear()
            form = self._forms[metric, aim] = metrics.build(metric, self.update_for(aim))
        return form

    def fixed_point(self, lam: float = 0.0, *, emphatic: bool = False) -> Array:
        """theta*_lam, where the mean update vanishes; the least in norm if there are many."""
        aim = Aim(check.real("lam", lam, low=0, high=1), emphatic=check.flag("emphatic", emphatic))
        return self.update_for(aim).fixed_point.copy()

    def mean_update(self, weights: ArrayLike, lam: float = 0.0) -> Array:
        """b_lam - A_lam w: the expected TD(lam) update per unit step size, under mu."""
        update = self.update_for(Aim(check.real("lam", lam, low=0, high=1)))
        return update.at(self.basis.weights("weights", weights, stacked=True))

    def error(self, metric: str, weights: ArrayLike, lam: float = 0.0) -> Array:
        """A metric at these weights, or at each row of an array of them."""
        if metrics.is_time_average(metrics.checked(metric)):
            raise ValueError(
                f"metric {metric!r} belongs to a whole run; use {metrics.base_of(metric)!r} here"
            )
        form = self.form_for(metric, Aim(check.real("lam", lam, low=0, high=1)))
        return form(self.basis.weights("weights", weights, stacked=True))

    def splitting(self, lam: float = 0.0) -> Splitting:
        """The mean update of TD(lam), seen as a splitting of a quadratic's gradient."""
        return Splitting(self, lam)


def as_problem(problem: object) -> Problem:
    if isinstance(problem, MRP | MDP):
        return Problem(problem)
    return check.instance("problem", problem, Problem, remedy="a Problem, an MRP or an MDP")
