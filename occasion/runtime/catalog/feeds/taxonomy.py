"""The standard categories of Google's product taxonomy, which Shopify's and Meta's follow."""

import re

from occasion.runtime.model.garment_words import find_garment

# Every number under "Apparel & Accessories", and the bags that are worn, by a short category.
# Source: Google's taxonomy-with-ids.en-US.txt.
_NUMBERS = {
    "Clothing": "166 1604 5322 5697 3128 6087 499979 5460 5462 5517 5463 5555 5506 3066 5909 7313 "
    "5388 6227 5343 5684 5683 5682 5681 5680 5679 5483 5676 2306 5484 5878 7235 5949 206 3414 3598 "
    "3888 3191 3439 3683 3724 3958 4003 3253 5564 3379 3852 184 5193 5713",
    "Tops": "212 3455",
    "Pants": "204 3951 3729 5552 7003 5514 5674 7281 7236",
    "Shorts": "207 3188 5378 5379",
    "Skirts": "1581 6229 6228 2331 5344",
    "Dresses": "2271 6031 5441 5330 5329",
    "Saris & Lehengas": "8248",
    "Jumpsuits": "5182 5250 5490 7132",
    "Outerwear": "203 5598 1831 5461 6006 5673 5678 5677 2396 2292",
    "Suits": "1594 5183 1516 1580",
    "Swimwear": "211",
    "Sleepwear": "208 5513 2580 2302",
    "Underwear": "213 7207 7208 7211 7210 7209 5327 1772 2563 2160 1675 1807 2963 1578 2745 2562 "
    "5834 5688",
    "Underwear > Bras": "214",
    "Socks & Tights": "209 215 5685",
    "Baby & Toddler Clothing": "182 5549 5622 5411 8149",
    "Baby & Toddler Tops": "5410",
    "Baby & Toddler Bottoms": "5408",
    "Baby & Toddler Dresses": "5424",
    "Baby & Toddler Outerwear": "5425",
    "Baby & Toddler Sleepwear": "5412",
    "Baby & Toddler Swimwear": "5409",
    "Baby & Toddler Underwear": "5621",
    "Baby & Toddler Accessories": "5422 5423 5623 5624 5625 5626",
    "Belts": "169",
    "Gloves": "170",
    "Hats": "173 7237 2020 7054 1922 5939 1786",
    "Scarves": "177 543673 543674 168 543586",
    "Sunglasses": "178",
    "Ties": "176",
    "Accessories": "167 5942 543587 3913 5443 5446 6985 6984 193 5114 6238 171 8451 2477 4057 1948 "
    "6183 502988 543646 543645 543644 5915 1662 1483 5914 7305 7307 7306 181 7133 5207 5941 6268 "
    "502987 7230 4179 499972 179 180 5390 5686 5687 1893 5192 7304 8017 5907 8200 5426 500118 "
    "500008 8018 5194 6552 6460 175 6277 5841 6170 6169 1933 5567 7078 5385 1856 2427",
    "Bags": "6551 3032 2668 5181 100 101 104 106 5608",
    "Jewelry": "188 189 190 191 197 192 194 6463 196 200 5122 5123 7471 6870 201",
    "Shoes": "187 5387",
}
_CATEGORY_BY_NUMBER = {n: name for name, numbers in _NUMBERS.items() for n in numbers.split()}
_OTHER_GOODS = "Other goods"
_OTHER_ROOTS = re.compile(
    r"\s*(animals & pet supplies|arts & entertainment|business & industrial|cameras & optics"
    r"|electronics|food, beverages & tobacco|furniture|gift cards?|hardware|health & beauty"
    r"|home & garden|media|office supplies|software|sporting goods|toys & games|vehicles & parts"
    r"|other goods)\s*(>|$)",
    re.IGNORECASE,
)


def resolve_taxonomy(cell: str) -> str:
    """A path as it is, and a number or a `204 - Path` as a path."""
    if not (match := re.fullmatch(r"(\d+)(?:[.,]0+)?(?: - (.+))?", cell)):
        return "" if cell.casefold() == "uncategorized" else cell
    return match[2] or _CATEGORY_BY_NUMBER.get(match[1], _OTHER_GOODS)


def is_other_goods(path: str) -> bool:
    """Whether `path` is outside apparel. The taxonomy files some sportswear under its sport."""
    if not (match := _OTHER_ROOTS.match(path)):
        return False
    leaf = path.rpartition(">")[2]
    is_garment = len(find_garment(leaf).categories) in (1, 2)
    return not (match[1].casefold() == "sporting goods" and is_garment)
