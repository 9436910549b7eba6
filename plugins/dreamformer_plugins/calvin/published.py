"""Tables I to III of the DreamFormer paper, which takes the baselines' rows from their own."""

from dreamformer_schemas.comparison import PublishedScore

_ROWS = (
    ("d-d", "I", "LUMOS", (80.7, 59.3, 42.6, 30.7, 21.1), 2.34, 0.05),
    ("d-d", "I", "DreamFormer", (82.3, 64.1, 47.1, 34.2, 24.3), 2.52, 0.11),
    ("d-d", "I", "GCBC", (64.7, 28.4, 12.2, 4.9, 1.3), 1.11, 0.3),
    ("d-d", "I", "MCIL", (76.4, 48.8, 30.1, 18.1, 9.3), 1.82, 0.2),
    ("d-d", "I", "HULC", (82.7, 64.9, 50.4, 38.5, 28.3), 2.64, 0.05),
    ("d-d", "I", "HULC, no local policy", (78.4, 56.2, 40.4, 29.5, 20.1), 2.24, 0.06),
    ("abcd-d", "II", "MCIL", (37.3, 2.7, 0.2, 0.0, 0.0), 0.40, None),
    ("abcd-d", "II", "HULC", (88.9, 73.3, 58.7, 47.5, 38.3), 3.06, 0.07),
    ("abcd-d", "II", "DreamFormer", (89.1, 74.0, 60.1, 49.1, 38.4), 3.11, 0.05),
    ("abcd-d", "II", "RT-1, pretrained", (84.4, 61.7, 43.8, 32.3, 22.7), 2.45, None),
    ("abcd-d", "II", "MT-R3M, pretrained", (75.2, 52.7, 37.5, 25.8, 16.3), 2.08, None),
    ("abcd-d", "II", "RoboFlamingo, pretrained", (96.4, 89.6, 82.4, 74.0, 66.0), 4.09, None),
    ("abcd-d", "II", "GR-1, pretrained", (94.9, 89.6, 84.4, 78.9, 73.1), 4.21, None),
    ("abc-d", "II", "MCIL", (30.4, 1.3, 0.2, 0.0, 0.0), 0.31, None),
    ("abc-d", "II", "HULC", (41.8, 16.5, 5.7, 1.9, 1.1), 0.67, 0.10),
    ("abc-d", "II", "DreamFormer", (62.3, 35.4, 18.3, 9.4, 4.5), 1.30, 0.06),
    ("abc-d", "II", "RT-1, pretrained", (53.3, 22.2, 9.4, 3.8, 1.3), 0.90, None),
    ("abc-d", "II", "MT-R3M, pretrained", (52.9, 23.4, 10.5, 4.3, 1.8), 0.93, None),
    ("abc-d", "II", "RoboFlamingo, pretrained", (82.4, 61.9, 46.6, 33.1, 23.5), 2.48, None),
    ("abc-d", "II", "GR-1, pretrained", (85.4, 71.2, 59.6, 49.7, 40.1), 3.06, None),
    ("d-d", "III", "no shift", (78.2, 56.0, 38.3, 25.6, 17.0), 2.15, 0.07),
    ("d-d", "III", "5/2 shift", (81.1, 61.2, 45.1, 33.4, 22.7), 2.44, 0.08),
    ("d-d", "III", "5/2 shift, shallow CNN", (78.8, 59.2, 42.6, 30.6, 21.0), 2.32, 0.09),
    ("d-d", "III", "5/2 shift, 32x32 latent", (75.9, 53.4, 35.6, 22.6, 14.0), 2.02, 0.04),
    ("d-d", "III", "5/2 shift, imagined cloning", (70.3, 45.2, 27.5, 17.5, 9.9), 1.70, 0.05),
)

PUBLISHED = tuple(
    PublishedScore(
        source=f"Table {table}",
        split=split,
        method=f"DreamFormer, {method}" if table == "III" else method,
        percentages=percentages,
        avg_seq_len=length,
        spread=spread,
    )
    for split, table, method, percentages, length, spread in _ROWS
)
