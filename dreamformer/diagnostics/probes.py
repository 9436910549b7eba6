"""What a latent holds: how much of it is in use, and what a linear map can read from it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import log

import torch
from torch import Tensor

from dreamformer.interfaces.data_source import Frames
from dreamformer.nn import categorical
from dreamformer_schemas.diagnosis import LatentUse, ProbeError
from dreamformer_schemas.parts import LatentSpec, Quantities

RIDGE = 1e-3  # of the latent's mean variance


@dataclass(frozen=True)
class Sample:
    """Some frames of one scene, in their order."""

    codes: Tensor  # (frames, N * width)
    vectors: Frames

    def features(self, latent: LatentSpec) -> Tensor:
        return (self.codes.exp() if latent.classes else self.codes).double()

    def halves(self) -> list["Sample"]:
        parts = slice(len(self.codes) // 2), slice(len(self.codes) // 2, None)
        return [Sample(self.codes[p], {k: v[p] for k, v in self.vectors.items()}) for p in parts]

    def values(self, field: str, entries: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(self.vectors[field][:, list(entries)]).double()


Samples = dict[str | None, Sample]  # by scene


def latent_use(samples: Samples, latent: LatentSpec) -> LatentUse:
    features = torch.cat([sample.features(latent) for sample in samples.values()])
    variances = torch.linalg.svdvals(features - features.mean(0)).square()
    spread = torch.special.entr(variances / variances.sum()).sum().exp().nan_to_num()
    use = LatentUse(width=features.shape[1], effective_dimensions=float(spread))
    if not latent.classes:
        return use
    posterior = features.log().unflatten(-1, (-1, latent.classes)).nan_to_num()
    most = posterior.shape[1] * log(latent.classes)
    likeliest = torch.nn.functional.one_hot(posterior.argmax(-1), latent.classes)
    figures = {
        "entropy": float(categorical.entropy(posterior).mean() / most),
        "classes_used": float(likeliest.any(0).double().mean()),
    }
    return use.model_copy(update=figures)


def probe(
    fitted: Samples, scored: Samples, latent: LatentSpec, of: Callable[[str | None], Quantities]
) -> dict[str, ProbeError]:
    """Each scene has a map of its own, since an entry may be another block in another scene.

    In a scene that training lacks, the earlier half of the scored frames fits the map.
    """
    distances: dict[str, list[Tensor]] = defaultdict(list)
    for scene, sample in scored.items():
        fit, test = (fitted[scene], sample) if scene in fitted else sample.halves()
        if not len(fit.codes):
            continue
        seen, unseen = fit.features(latent), test.features(latent)
        seen, unseen = seen - seen.mean(0), unseen - seen.mean(0)
        wide = seen.shape[1] > len(seen)  # then the frames' Gram matrix is the smaller one
        gram = seen @ seen.T if wide else seen.T @ seen
        gram += (RIDGE * gram.trace() / seen.shape[1] + 1e-12) * torch.eye(len(gram))
        projection = torch.linalg.solve(gram, seen).T if wide else torch.linalg.solve(gram, seen.T)
        for name, place in of(scene).items():
            known, truth = fit.values(*place), test.values(*place)
            guess = unseen @ (projection @ known) + known.mean(0)
            errors = torch.stack([guess - truth, known.median(0).values - truth])
            distances[name].append(errors.norm(dim=-1))
    medians = {name: torch.cat(each, 1).median(1).values for name, each in distances.items()}
    return {name: ProbeError(probe=a.item(), constant=b.item()) for name, (a, b) in medians.items()}
