"""A mirror in a window: `python examples/mirror.py [CAMERA_OR_VIDEO]`. Escape closes it."""

import sys

import cv2

from occasion import Scorer

source = sys.argv[1] if len(sys.argv) > 1 else "0"
camera = cv2.VideoCapture(int(source) if source.isdecimal() else source)
camera.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
with Scorer() as scorer:
    while (read := camera.read())[0]:
        frame = cv2.flip(read[1], 1)
        result = scorer.score_worn(frame)
        for item in result.items if result else []:
            cv2.rectangle(frame, item.box[:2], item.box[2:], (255, 255, 255), 2)
        caption = result.answer if result else "Step in front of the mirror"
        cv2.putText(frame, caption, (20, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
        cv2.imshow("occasion", frame)
        if cv2.waitKey(1) == 27:
            break
camera.release()
