"""Categories from descriptions, the first step of the paper's preparation (section 4.1)."""

from collections.abc import Mapping
from dataclasses import replace

from occasion.data.products import Product
from occasion.runtime.model.garment_words import infer_category
from occasion.runtime.model.labels import CATEGORIES, split_words

_MIN_CONFIDENCE = 0.7


def infer_categories(products: Mapping[str, Product]) -> dict[str, Product]:
    """Return `products` with missing categories inferred, or left None where that fails.

    A classifier is trained on the labelled products, in any language. Below `_MIN_CONFIDENCE`,
    English garment nouns are the fallback, unless the data set has custom categories.
    """
    unlabelled = [p for p in products.values() if p.category is None and p.description]
    labelled = [p for p in products.values() if p.category and split_words(p.description)]
    inferred: dict[str, str | None] = {}
    if {p.category for p in products.values()} <= {None, *CATEGORIES}:
        inferred = {p.id: infer_category(p.description) for p in unlabelled}
    if unlabelled and len({p.category for p in labelled}) > 1:
        inferred |= _classify_descriptions(labelled, unlabelled)
    return {
        key: replace(p, category=inferred[key]) if key in inferred else p
        for key, p in products.items()
    }


def _classify_descriptions(labelled: list[Product], unlabelled: list[Product]) -> dict[str, str]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(analyzer=split_words), LogisticRegression(max_iter=200))
    model.fit(
        [p.description for p in labelled],
        [p.category for p in labelled],
        # This weakens the penalty, whose own parameter differs between scikit-learn's versions.
        logisticregression__sample_weight=[10] * len(labelled),
    )
    probabilities = model.predict_proba([p.description for p in unlabelled])
    vocabulary = model[0].vocabulary_.keys()
    return {
        product.id: str(model.classes_[row.argmax()])
        for product, row in zip(unlabelled, probabilities, strict=True)
        if row.max() >= _MIN_CONFIDENCE and vocabulary & set(split_words(product.description))
    }
