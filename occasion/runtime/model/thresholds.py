"""Every threshold on a model's outputs. A manifest stores them as `calibration.thresholds`."""

from typing import Annotated

from msgspec import Meta

from occasion.runtime.support.records import Record

Series = Annotated[tuple[float, ...], Meta(min_length=1)]


class Thresholds(Record, frozen=True):
    """Values are probabilities unless a comment names another unit. `_from` is a lower bound.

    Manifests of formats 1 and 2 store none, and take the defaults, which must therefore not change.
    """

    # The encoder.
    kind_from: float = 0.45  # These four decide whether an item's trait is reported.
    colour_from: float = 0.5
    pattern_from: float = 0.7
    department_from: float = 0.8
    garment_kind_weight: float = 0.0  # For these two, see `encoding.compute_garment_scores`.
    garment_backdrop_bias: float = 0.0
    rotation_from: float = 0.7  # The photo is rotated upright and encoded again.
    whole_person_from: float = 0.35  # The photo gets the note `looks-worn`.
    # Two photos of one category count once if the cosine distance of their semantic vectors plus
    # `copies.measure_difference` is below this.
    copy_distance_below: float = 0.2
    # A wearing limit is exceeded only if each counted item, and their mean, reach these.
    excess_item_from: float = 0.45
    excess_mean_from: float = 0.75
    undressed_from: float = 0.6  # The item counts as underwear, swimwear or nightwear.

    # The head: answers and reasons.
    suits_from: float = 0.5  # for an occasion or the weather
    could_do_from: float = 0.25  # Below it, the answer is no.
    blame_from: float = 0.45  # A reason names the item.
    flaw_from: float = 0.45  # A reason names the flaw.
    unsuitable_item_up_to: float = 0.2  # the suitability of an item alone
    partner_margin: float = 0.15  # A second partner is named if its pair is this near the worst.
    sporty_from: float = 0.3  # An informal item is called sporty, not casual.
    dressy_from: float = 2.8  # on the scale of `dress_rules.FORMALITY`
    clear_gap: float = 0.3  # a difference in formality or warmth that a reason may state

    # Indexing and search.
    title_category_from: float = 0.02  # The photo allows the category that a description names.
    category_mismatch_from: float = 0.8  # The photo contradicts the feed's category or kind.
    unisex_mismatch_from: float = 0.95  # The photo's department overrides the feed's "unisex".
    # A photo that replaces a product's is a placeholder unless it reaches one of these three.
    replacement_same_category_from: float = 0.6
    replacement_any_category_from: float = 0.9
    same_photo_from: float = 0.9  # a cosine between a photo and its recompressed copy
    negated_term_from: float = 0.25  # A query's "not" excludes the item.

    # Looks. Of each series, the first value that leaves enough candidates applies.
    category_floors: Series = (0.85, 0.6, 0.0)
    department_floors: Series = (0.9, 0.6, 0.2)
    diversity_limits: Series = (0.8, 0.97, 2.0)  # cosines
    department_log_odds_from: float = 1.5  # The given items decide the department.
    # Added for each worn garment, since cut-outs lean toward womenswear. It is the offset of a
    # logistic regression on 530 people of the train split, half of them men.
    worn_menswear_log_odds: float = 1.1
    relative_suitability_from: float = 0.3  # as a fraction of the best in the item's category
    weather_fit_from: float = 0.15
    excluded_kind_from: float = 0.25  # The item counts as a kind that a rule of dress excludes.
    same_role_from: float = 0.5  # The item can replace an accessory of that role.
    same_product_from: float = 0.98  # a cosine at which a swap would change nothing
    extra_gain_from: float = 0.01  # the gain in score that an optional item must bring

    # The parser.
    person_absent_below: float = -2.0  # a logit of the overview that skips the close-up
    person_present_from: float = 1.0  # a logit, where one inference decides alone
    garment_pixel_from: float = 0.12  # A pixel belongs to its likeliest worn garment.
    confident_cell_from: float = 0.8
    upside_down_ratio: float = 1.3  # of confident cells, rotated against not rotated
    parser_weight: float = 0.5  # of the parser's logits against the head's
    worn_sport_from: float = -3.5  # the head's log-odds for sport, from which cut-outs suit it

    # The mirror. Distances are those of `Appearance`.
    same_style_below: float = 0.12  # The whole outfit is unchanged.
    same_half_below: float = 4.0  # The upper or the lower body is that of the followed person.
    same_garments_below: float = 3.0  # Above it, the outfit is read again.
    same_palette_from: float = 0.8  # A partial view shows the followed person's colours.
    same_garment_from: float = 0.9  # a cosine of the semantic vectors of two readings
