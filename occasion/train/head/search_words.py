"""The vocabulary of search that the teacher provides, by the text that describes each word."""

# An underscore stands for the space in a phrase.
_WORDS_BY_TEMPLATE = {
    # Kinds and their synonyms.
    "a photo of a {}.": """
        anorak backpack bag bandana bangle beanie belt beret bikini blazer blouse bodysuit bomber
        bra bracelet bralette briefcase brooch bustier camisole cap cape cardigan choker clutch coat
        corset dhoti dress fedora fleece gilet gown handbag hat headband henley holdall hoodie
        jacket jumper jumpsuit kaftan kimono kurta lehenga necklace nightdress overcoat overshirt
        parka pendant pinafore playsuit polo poncho puffer pullover purse raincoat ring robe
        rucksack sari satchel scarf scrunchie shawl sherwani shirt skirt skort suit sundress sweater
        sweatshirt swimsuit t-shirt tie top tote tracksuit tunic turtleneck tuxedo waistcoat wallet
        watch windbreaker bikini_top bow_tie hair_accessory leather_jacket peacoat polo_shirt
        puffer_jacket trench_coat vest_top""",
    "a photo of a pair of {}.": """
        bermudas boots boxers briefs brogues chinos clogs culottes dungarees earrings espadrilles
        flats flip-flops gloves heels jeans jeggings joggers leggings loafers mittens moccasins
        mojaris mules pumps pyjamas sandals shoes shorts slingbacks slippers sneakers socks
        stilettos sunglasses sweatpants tights trainers trousers wedges wellingtons
        formal_shoes heeled_sandals running_shoes swim_bottoms""",
    "a photo of {}.": "activewear jewellery knitwear lingerie nightwear swimwear underwear",
    # Colours, patterns, fabrics, details and styles.
    "a photo of a {} garment.": """
        beige black blue bronze brown burgundy camel charcoal coral cream ecru emerald fuchsia gold
        green grey indigo ivory khaki lavender lilac lime maroon mint multicoloured mustard navy
        neon nude olive orange pastel peach pink purple red rust sage silver tan taupe teal
        turquoise white yellow dark bright pale
        abstract argyle camouflage checked dotted floral geometric gingham graphic herringbone
        houndstooth leopard logo paisley pinstripe plaid plain printed slogan snakeskin striped
        tartan tropical zebra
        canvas cashmere chiffon corduroy cotton crochet denim fur jacquard jersey knit knitted lace
        leather linen mesh metallic nylon organza poplin satin shearling sheer silk suede tulle
        tweed velvet wool
        asymmetric beaded belted buttoned collared cropped distressed draped embellished
        embroidered fitted frilled fringed glitter hooded oversized padded pleated quilted ribbed
        ripped ruched ruffled sequin shiny sleeveless smocked studded tailored textured washed zip
        bohemian chic classic elegant ethnic festive formal minimalist preppy retro romantic smart
        sporty vintage waterproof
        animal_print cable_knit light_blue polka_dot tie_dye boho casual colourful cosy light
        lightweight loose warm western""",
    # Cuts, which are clearest on one kind.
    "a photo of a {} dress.": """
        backless bodycon bridal halter maxi midi mini shift skater strapless strappy tiered wrap
        long off_shoulder short""",
    "a photo of a pair of {} trousers.": """
        baggy bootcut cargo flared palazzo skinny slim straight tapered wide high_waisted
        wide_leg""",
    "a photo of a pair of {} shoes.": """
        ballet boat chunky derby heeled hiking oxford patent platform pointed running""",
    "a photo of a pair of {} boots.": "ankle chelsea combat cowboy knee_high",
    "a photo of a {} bag.": "crossbody duffel laptop messenger raffia shopper straw woven",
    "a photo of a {} jacket.": "biker double_breasted trench utility varsity",
    "a photo of a {} top.": "crew_neck crop long_sleeve peplum short_sleeve tank tube v_neck",
    "a photo of a {} shirt.": "flannel hawaiian",
    "a photo of a {} skirt.": "pencil",
    "a photo of a {} hat.": "baseball bucket",
    "a photo of a pair of {} earrings.": "crystal hoop pearl stud",
    "a photo of a pair of {} sunglasses.": "aviator",
}
SEARCH_TEXTS = dict(
    sorted(
        (word.replace("_", " "), template.format(word.replace("_", " ")))
        for template, words in _WORDS_BY_TEMPLATE.items()
        for word in words.split()
    )
)
