"""How alike are the most confident faces of two photos? python compare_photos.py A B"""

import sys

from facereel import analyse

first, second = (analyse(photo).faces for photo in sys.argv[1:3])
if not first or not second:
    sys.exit("no face was found in one of the photos")
print(f"cosine similarity {first.embeddings[0] @ second.embeddings[0]:.2f}")
