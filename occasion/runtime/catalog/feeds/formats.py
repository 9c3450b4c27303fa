"""The exports that `index` recognises, as data: their headings and their own words."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from occasion.runtime.support.directories import normalize_unicode

MAX_OPTION_COUNT = 12


@dataclass(frozen=True)
class FeedFormat:
    name: str
    signature: tuple[str, ...]  # The file has one heading of each of these lists.
    headings: Mapping[str, str]  # For each field, a list of headings with the preferred one first.
    words: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # as `--value` gives them
    has_decimal_point: bool = False  # The exporter never groups thousands.


@lru_cache(maxsize=4096)
def get_heading_key(heading: str) -> str:
    """One spelling for `Image URL` and `imageUrl`, and for `Price` and `Price (EUR)`."""
    text = normalize_unicode(heading).casefold()
    if metafield := re.search(r"\(product\.metafields\.(.*)\)", text):  # Its label is translated.
        text = metafield[1]
    text = re.sub(r"\((eur|usd|gbp|chf|inr|aud|cad|0/1|y/n|yes/no|x,y,z\W*)\)", "", text)
    return re.sub(r"[\W_]+", "", text) or text


def split_headings(headings: str) -> list[str]:
    return [get_heading_key(heading) for heading in headings.split(", ")]


def _list_option_headings(names: str, values: str) -> dict[str, str]:
    return {
        f"option{number}_{part}": headings.replace("#", str(number))
        for number in range(1, MAX_OPTION_COUNT + 1)
        for part, headings in (("name", names), ("value", values))
    }


_IMAGE_HEADINGS = (
    "image, photo, picture, image url, photo url, picture url, image link, img, images, photos, "
    "image path, photo path, image file, file, filename"
)
_VISIBILITY_HEADINGS = {
    "published": "published, is published, active, is active, enabled, visible, is visible, "
    "visibility, online, for sale, aktiv, veröffentlicht, actif, publié, activo, publicado",
    "status": "status, product status, statut",
    "hidden": "hidden, is hidden, archived, draft, disabled, inactive, deleted, discontinued, "
    "sold out",
}
_DETAIL_HEADINGS = {name: name for name in ("kind", "material", "pattern", "fit", "season")}

SHOPIFY = FeedFormat(
    "Shopify",
    signature=("handle, url handle", "image src, product image url"),
    headings=_DETAIL_HEADINGS
    | {
        "group": "handle, url handle",
        "sku": "variant sku, sku",
        "title": "title",
        "description": "body (html), description",
        "image": "image src, product image url",
        "variant_image": "variant image, variant image url",
        "category": "type",
        "taxonomy": "product category, standardized product type, "
        "google shopping / google product category",
        "tags": "tags",
        "brand": "vendor",
        "price": "variant price, price",
        "stock": "variant inventory qty, inventory quantity",
        "tracker": "variant inventory tracker, inventory tracker",
        "oversells": "variant inventory policy, continue selling when out of stock",
        "status": "status",
        "published": "published, published on online store",
        "gift_card": "gift card",
        "department": "shopify.target-gender, google shopping / gender",
        "age_group": "shopify.age-group, google shopping / age group",
        "colour": "shopify.color-pattern",
        "size": "shopify.size, shopify.shoe-size, shopify.accessory-size",
        "material": "shopify.fabric, shopify.footwear-material, shopify.material, material",
    }
    | _list_option_headings("option# name", "option# value"),
    words={"oversells": {"continue": "yes", "deny": "no"}},
    has_decimal_point=True,
)
# The exporter translates its headings, but not its values. These are English, French, German
# and Spanish.
_WOO_TYPE = "type, typ, tipo"
_WOO_PRICE = "regular price, tarif régulier, regulärer preis, precio normal"
_WOO_IMAGES = "images, bilder, imágenes"
WOOCOMMERCE = FeedFormat(
    "WooCommerce",
    signature=(_WOO_TYPE, _WOO_PRICE, _WOO_IMAGES),
    headings=_DETAIL_HEADINGS
    | {
        "id": "sku, ugs, artikelnummer",
        "post_id": "id",
        "product_type": _WOO_TYPE,
        "parent": "parent, übergeordnetes produkt, superior",
        "title": "name, nom, nombre",
        "description": "short description, description courte, kurzbeschreibung, "
        "descripción corta, description, beschreibung, descripción",
        "image": _WOO_IMAGES,
        "category": "categories, catégories, kategorien, categorías",
        "tags": "tags, étiquettes, schlagwörter, etiquetas",
        "price": _WOO_PRICE,
        "sale_price": "sale price, tarif promo, angebotspreis, precio rebajado",
        "sale_from": "date sale price starts, date de début de promo, "
        "datum an dem angebotspreis beginnt, día en que empieza el precio rebajado",
        "sale_until": "date sale price ends, date de fin de promo, "
        "datum an dem angebotspreis endet, día en que termina el precio rebajado",
        "in_stock": "in stock?, en stock ?, vorrätig?, ¿en inventario?, ¿existencias?",
        "stock": "stock, quantité de stock, lager, bestand, inventario",
        "published": "published, publié, veröffentlicht, publicado",
        "status": "visibility in catalog, visibility in catalogue, visibilité dans le catalogue, "
        "sichtbarkeit im katalog, visibilidad en el catálogo",
        "link": "external url, url externe, externe url, url externa",
        "brand": "brands, marques, marken, marcas",
    }
    | _list_option_headings(
        "attribute # name, nom de l’attribut #, attribut # name, nombre del atributo #",
        "attribute # value(s), valeur(s) de l’attribut #, attribut # wert(e), "
        "valor(es) del atributo #",
    ),
    words={
        "published": {"2": "pending review"},
        "status": {"catalog": "visible", "search": "visible"},
        "stock": {"parent": ""},  # The parent counts it, and `In stock?` gives the result.
    },
)
MAGENTO = FeedFormat(
    "Magento",
    signature=("sku", "base_image"),
    headings=_DETAIL_HEADINGS
    | {
        "id": "sku",
        "store_view": "store_view_code",
        "product_type": "product_type",
        "title": "name",
        "description": "short_description, description",
        "image": "base_image",
        "small_image": "small_image",
        "category": "categories",
        "price": "price",
        "sale_price": "special_price",
        "sale_from": "special_price_from_date, special_from_date",
        "sale_until": "special_price_to_date, special_to_date",
        "in_stock": "is_in_stock",
        "stock": "qty",
        "manage_stock": "manage_stock",
        "default_manage_stock": "use_config_manage_stock",
        "oversells": "allow_backorders",
        "default_oversells": "use_config_backorders",
        "published": "product_online, status",
        "status": "visibility",
        "size": "size",
        "colour": "color",
        "packed_attributes": "additional_attributes",
        "variations": "configurable_variations",
        "associated_skus": "associated_skus",
    },
    words={
        "published": {"2": "disabled"},
        "status": dict.fromkeys(("catalog, search", "catalog", "search", "2", "3", "4"), "visible")
        | dict.fromkeys(("not visible individually", "1"), "hidden"),
        "oversells": {"2": "yes"},
        "image": {"no_selection": ""},
        "small_image": {"no_selection": ""},
    },
    has_decimal_point=True,
)
GOOGLE = FeedFormat(
    "Google Merchant",
    signature=("id", "image_link", "availability, item_group_id, link, title"),
    headings=_DETAIL_HEADINGS
    | _VISIBILITY_HEADINGS
    | {
        "id": "id",
        "group": "item_group_id",
        "title": "title",
        "description": "description, summary, rich_text_description",
        "image": "image_link",
        "category": "product_type",
        "taxonomy": "google_product_category",
        "price": "price",
        "sale_price": "sale_price",
        "sale_dates": "sale_price_effective_date",
        "in_stock": "availability",
        "stock": "quantity_to_sell_on_facebook, inventory, quantity, stock",
        "size": "size",
        "colour": "color, colour",
        "department": "gender",
        "age_group": "age_group",
        "link": "link",
        "brand": "brand",
    },
)
META = replace(
    GOOGLE,
    name="Meta",
    signature=("id", "image_link", "fb_product_category, quantity_to_sell_on_facebook"),
    headings={**GOOGLE.headings, "category": "product_type, fb_product_category"},
)
SHEET = FeedFormat(
    "sheet",
    signature=(_IMAGE_HEADINGS,),
    headings=_DETAIL_HEADINGS
    | _VISIBILITY_HEADINGS
    | {
        "id": "item id, sku, id, product id, article, article number, code, ref",
        "sku": "variant sku",
        "title": "title, name, product name, product title, product, item, item name",
        "description": "description, product description",
        "image": _IMAGE_HEADINGS,
        "category": "category, type, product type, categories",
        "taxonomy": "google product category",
        "tags": "tags",
        "price": "price, retail price, selling price, regular price, preis, prix, precio",
        "sale_price": "sale price",
        "sale_from": "sale from, sale start, sale starts, sale start date",
        "sale_until": "sale until, sale end, sale ends, sale end date",
        "in_stock": "in stock, available, availability, stock status, verfügbar, auf lager, "
        "disponible, en stock",
        "stock": "stock, quantity, qty, inventory, stock quantity, bestand, lager, quantité",
        "size": "size, sizes",
        "colour": "colour, color",
        "department": "department, gender, sex",
        "age_group": "age group",
        "link": "link, url, product url",
        "brand": "brand",
    }
    | _list_option_headings(
        "option # name, variant option # name", "option # value, variant option # value"
    ),
)
_FORMATS = (SHOPIFY, WOOCOMMERCE, MAGENTO, META, GOOGLE, SHEET)


def detect_format(headings: Iterable[str]) -> FeedFormat | None:
    keys = set(map(get_heading_key, headings))
    for candidate in _FORMATS:
        if all(keys.intersection(split_headings(group)) for group in candidate.signature):
            return candidate
    return None


# The names of options and of packed attributes, by the field that they fill.
_OPTION_NAMES = {
    "size": r"(?<!over)sizes?|größen?|gr(ö|oe)ssen?|tailles?|pointures?|tallas?|talles?|tamanhos?"
    r"|tamaños?|tagli[ae]|misura|maat|maten|storlek|størrelse|koko|rozmiar|velikost|méret|mărime"
    r"|beden|размер|розмір|μέγεθος|サイズ|尺码|尺寸|사이즈|مقاس",
    "colour": r"colou?rs?|colore[s]?|farben?|couleurs?|coloris|kleur|\bcor(es)?|färg|farve|farge"
    r"|kolor|renk|цвет|カラー|颜色",
    "department": r"gender|^department",
    "age_group": r"^age group",
    "material": r"^(material|fabric|matière)",
    "pattern": r"^pattern",
    "brand": r"^(brand|manufacturer|marque|marca|marke)",
    "fit": r"^fit",
    "season": r"^season",
}


@lru_cache(maxsize=1024)
def find_option_field(name: str) -> str | None:
    """The field for an option such as `Schuhgröße` or `Size (UK)`, but not for `Size chart`."""
    text = re.sub(r"[\W_]+", " ", normalize_unicode(name).lower()).strip()
    for option_field, pattern in _OPTION_NAMES.items():
        if re.search(rf"(?:{pattern})( (eur?|uk|us|fr|it|de|cm|in))?$", text):
            return option_field
    return None
