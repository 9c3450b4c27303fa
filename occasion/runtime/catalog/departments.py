"""Which department a catalogue's products suit, and which department an outfit implies."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from occasion.runtime.catalog.lookup import CatalogItem, Lookup
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import DEPARTMENTS, normalize_label
from occasion.runtime.model.statements import UNISEX, Statement
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.result import Note
from occasion.runtime.support.arrays import Floats

UNKNOWN = "unknown"  # in place of a department: only what suits both may be offered
UNKNOWN_DEPARTMENT = Note(
    "unknown-department",
    "These clothes could be menswear or womenswear, so only pieces that suit both are offered. "
    "Choose a department to see more.",
)
_UNISEX_PHOTO_FROM = 0.6  # the probability from which a unisex product fully suits a department
_SMOOTHING = 0.02  # bounds the evidence of one photo
_STATED_LOG_ODDS = 1000.0  # outweighs the evidence of any number of photos
_PRODUCT_LOG_ODDS_FROM = 0.5  # A product's likelier department applies from this value on.
_MAX_MISREAD_FRACTION = 0.1
_MIN_DEPARTMENT_SIZE = 40  # sure products in each department, for photos alone to make a shop


class Departments:
    """`fits` has each product's probability of suiting men, women, and both (`UNKNOWN`).

    A wardrobe has no prices, few stated departments, and not many products of each department.
    It is not split, so all its products suit anybody.
    """

    def __init__(self, lookup: Lookup) -> None:
        self._decoder = lookup.outfit_scorer.decoder
        self._thresholds = self._decoder.thresholds
        attributes = lookup.contents.listing.attributes
        probabilities = self._get_probabilities(lookup.arrays["traits"])
        stated = np.array(attributes.get("department", [""] * probabilities.shape[1]), str)
        is_sure = probabilities >= self._thresholds.unisex_mismatch_from
        is_stated = 2 * np.isin(stated, [*DEPARTMENTS, UNISEX]).sum() > len(stated)
        fewer, more = sorted(sure_counts := is_sure.sum(axis=1).tolist())
        has_both = fewer >= _MIN_DEPARTMENT_SIZE
        self.is_split = bool(is_stated or has_both or (more and any(attributes.get("price", ()))))
        # In a shop for one department, a photo that looks like the other's is a misreading.
        self._sole_department = None
        if not (is_stated or has_both) and fewer < _MAX_MISREAD_FRACTION * more:
            self._sole_department = DEPARTMENTS[sure_counts.index(more)]
            probabilities[sure_counts.index(more)] = 1
        is_unisex = (stated == UNISEX) & ~is_sure.any(axis=0)
        # A unisex product that looks like one department's is offered to the other less readily.
        seen = self._get_probabilities(lookup.arrays["photo_traits"][is_unisex])
        # Only a feed's word leaves the photo a choice. An owner's correction does not.
        statements = map(Statement.parse, compress(lookup.contents.listing.allowed, is_unisex))
        seen[:, np.array([each.departments == (UNISEX,) for each in statements], bool)] = 1
        probabilities[:, is_unisex] = (seen / _UNISEX_PHOTO_FROM).clip(max=1)
        if "department" not in self._decoder.labels:
            probabilities[:] = 1
        for values, name in zip(np.eye(2), DEPARTMENTS, strict=True):
            probabilities[:, stated == name] = values[:, None]
        if not self.is_split:
            probabilities[:] = 1
        self.fits = dict(zip(DEPARTMENTS, probabilities, strict=True))
        # Where both departments are sold, an unclear photo is no evidence of a unisex product.
        self.fits[UNKNOWN] = probabilities.min(axis=0) * (is_unisex if has_both else 1)

    def _get_probabilities(self, traits: Floats) -> Floats:
        """[2, N], in the order of `DEPARTMENTS`."""
        selectors = [self._decoder.build_selector("department", name) for name in DEPARTMENTS]
        return np.einsum("nt,dt->dn", traits, np.array(selectors))

    def infer_department(
        self, given: Encoded, garments: Sequence[int], log_odds_from: float | None = None
    ) -> str:
        """Pool the evidence of the `garments` of `given`. The answer may be UNKNOWN."""
        probabilities = self._get_probabilities(given.traits[list(garments)])
        for column, index in enumerate(garments):
            item = given.items[index]
            # The traits of formats 1 and 2 do not have the feed's department.
            if getattr(item, "attributes", {}).get("department") == (item.department or "?"):
                probabilities[:, column] = [item.department in (n, UNISEX) for n in DEPARTMENTS]
        men, women = probabilities
        evidence = np.log((men + _SMOOTHING) / (women + _SMOOTHING)).sum()
        evidence += self._thresholds.worn_menswear_log_odds * given.worn[list(garments)].sum()
        # Only a stated department has a probability of exactly 0.
        evidence += _STATED_LOG_ODDS * (np.sum(women == 0) - np.sum(men == 0))
        if abs(evidence) < (log_odds_from or self._thresholds.department_log_odds_from):
            return UNKNOWN
        return "men" if evidence > 0 else "women"

    def select_for_person(
        self, requested: str | None, given: Encoded, garments: Sequence[int]
    ) -> str | None:
        """The department of the person who wears the garments. None in a wardrobe."""
        if not self.is_split:
            return None
        default = None if given.worn.any() else self._sole_department
        return requested or default or self.infer_department(given, garments)

    def select_for_looks(
        self, requested: str | None, given: Encoded, garments: Sequence[int]
    ) -> Sequence[str | None]:
        """Without a photo there is no person, so unisex products get looks in each department."""
        are_products = all(isinstance(given.items[index], CatalogItem) for index in garments)
        if requested or self._sole_department or not (are_products and self.is_split):
            return [self.select_for_person(requested, given, garments)]
        department = self.infer_department(given, garments, _PRODUCT_LOG_ODDS_FROM)
        return DEPARTMENTS if department == UNKNOWN else [department]


def parse_department(text: str) -> str:
    word = re.sub(r"('?s)?( ?wear)?$", "", normalize_label(str(text)))
    synonyms = {"male": "men", "man": "men", "female": "women", "woman": "women", "ladie": "women"}
    name = synonyms.get(word, word)
    if name not in DEPARTMENTS:
        raise OccasionError(f"Unknown department {text!r}. Choose from: {', '.join(DEPARTMENTS)}.")
    return name
