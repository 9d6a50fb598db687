"""The models, data, training and pruning behind the book."""

import warnings

# Dependencies import tqdm.auto, which complains in any notebook without widgets. We use none.
warnings.filterwarnings("ignore", "IProgress not found")
