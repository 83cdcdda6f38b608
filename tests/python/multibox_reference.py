"""MultiBoxLoss in float64, step by step as its definition goes, with no shortcuts."""

import numpy as np

UNMATCHED, IGNORED = -1, -2


def area(b):
    return max(b[2] - b[0], 0) * max(b[3] - b[1], 0)


def iou(a, b):
    shared = area([*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:])])
    return shared / (area(a) + area(b) - shared) if shared > 0 else 0


def encode(box, prior, code):
    size = prior[2:] - prior[:2]
    if code == "CENTER_SIZE":
        shift = (box[:2] + box[2:] - prior[:2] - prior[2:]) / 2
        return np.r_[shift / size, np.log((box[2:] - box[:2]) / size)]
    return (box - prior) / (np.tile(size, 2) if code == "CORNER_SIZE" else 1)


def decode(offsets, prior, code):
    size = prior[2:] - prior[:2]
    if code == "CENTER_SIZE":
        centre, half = prior[:2] + size * (0.5 + offsets[:2]), size * np.exp(offsets[2:]) / 2
        return np.r_[centre - half, centre + half]
    return prior + offsets * (np.tile(size, 2) if code == "CORNER_SIZE" else 1)


def match(candidates, objects, p):
    overlaps = np.array([[iou(c, o[3:7]) for o in objects] for c in candidates])
    overlaps[overlaps <= 1e-6] = 0
    matches = np.full(len(candidates), UNMATCHED)
    if p.ignore_cross_boundary_bbox:
        matches[((candidates < 0) | (candidates > 1)).any(1)] = IGNORED
    unused = np.ones(len(objects), bool)
    while (free := overlaps * unused * (matches == UNMATCHED)[:, None]).any():
        i, j = np.unravel_index(free.argmax(), free.shape)
        unused[j] = p.ignore_difficult_gt and objects[j][7]
        matches[i] = IGNORED if unused[j] else j
    best = overlaps.max(1, initial=0)
    if p.match_type == p.PER_PREDICTION:
        for i in np.flatnonzero((matches == UNMATCHED) & (best >= p.overlap_threshold)):
            matches[i] = overlaps[i].argmax()
    return matches, best


def mine(losses, matches, best, boxes, p):
    if p.mining_type == p.MAX_NEGATIVE:
        eligible = np.flatnonzero((matches == UNMATCHED) & (best < p.neg_overlap))
        quota = int((matches >= 0).sum() * p.neg_pos_ratio)
    else:
        eligible, quota = range(len(matches)), p.sample_size
    ranked = sorted(eligible, key=lambda i: -losses[i])
    if p.HasField("nms_param"):
        rivals, ranked = ranked[: p.nms_param.top_k or None], []
        for i in rivals:
            apart = all(iou(boxes[i], boxes[j]) <= p.nms_param.nms_threshold for j in ranked)
            if apart and area(boxes[i]) >= 1e-5:
                ranked.append(i)
    kept = np.isin(range(len(matches)), ranked[:quota]) & (matches != IGNORED)
    return kept | (matches >= 0) if p.mining_type == p.MAX_NEGATIVE else kept


def image_loss(loc, conf, priors, variances, objects, p, code):
    """The sum, the matches, and the two gradients. `loc` is priors x slots x 4."""
    scale = 1 if p.encode_variance_in_target else variances[:, None]
    decoded = np.array(
        [
            [decode(o, prior, code) for o in row]
            for row, prior in zip(loc * scale, priors, strict=True)
        ]
    )
    slots = loc.shape[1]
    labels, positives = np.zeros(len(priors), int), np.zeros(len(priors))
    location, dloc = np.zeros(len(priors)), np.zeros_like(loc)
    groups = 1 if p.use_prior_for_matching else slots
    for group in range(groups):
        own = [o for o in objects if groups == 1 or o[1] == group]
        candidates = priors if p.use_prior_for_matching else decoded[:, group]
        matches, best = match(candidates, own, p)
        for i in np.flatnonzero(matches >= 0):
            labels[i] = own[matches[i]][1]
            slot, unit = labels[i] % slots, variances[i] if p.encode_variance_in_target else 1
            target = encode(own[matches[i]][3:7], priors[i], code) / variances[i]
            d = loc[i, slot] / unit - target
            if p.bp_inside:
                d *= (candidates[i] >= 0) & (candidates[i] <= 1)
            slope = d.clip(-1, 1) if p.loc_loss_type == p.SMOOTH_L1 else d
            location[i] += (slope * (d - slope / 2)).sum()
            dloc[i, slot] = p.loc_weight * slope / unit
            positives[i] += 1

    wanted = np.eye(conf.shape[1])[labels]
    if p.conf_loss_type == p.LOGISTIC:
        probabilities = 1 / (1 + np.exp(-conf))
        confidence = (np.logaddexp(0, conf) - conf * wanted).sum(1)
    else:
        probabilities = np.exp(conf) / np.exp(conf).sum(1, keepdims=True)
        confidence = -np.log((probabilities * wanted).sum(1))
    kept = np.full(len(priors), p.mining_type == p.NONE)
    if p.mining_type != p.NONE and objects:
        boxes = priors if p.use_prior_for_nms else decoded[:, 0]
        kept = mine(confidence + location, matches, best, boxes, p)
    total = (kept * (confidence + p.loc_weight * location)).sum()
    dconf = (probabilities - wanted) * kept[:, None]
    return total, (kept * positives).sum(), dloc * kept[:, None, None], dconf


def multibox_loss(loc, conf, priors, rows, p, code):
    """The loss with VALID normalization, and its gradients."""
    rows = [r.copy() for r in rows if r[1] > 0 and (p.use_difficult_gt or not r[7])]
    for row in rows if p.map_object_to_agnostic else []:
        row[1] = 1
    results = [
        image_loss(
            loc[n],
            conf[n],
            *priors,
            [r for r in rows if r[0] == n and r[1] < p.num_classes],
            p,
            code,
        )
        for n in range(len(loc))
    ]
    totals, positives, dloc, dconf = map(np.array, zip(*results, strict=True))
    return [x / max(1, positives.sum()) for x in (totals.sum(), dloc, dconf)]
