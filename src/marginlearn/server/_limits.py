"""What a request may cost."""

BODY_BYTES = 16_000_000
BODY_SECONDS = 30  # to send it in
ITEMS = 1000
SPARE_COLUMNS = 1000  # besides those that are read
K = 1000
REPLY_VALUES = 1_000_000

# Of all the requests that have begun and have no reply yet.
QUEUED_REQUESTS = 256
QUEUED_BYTES = 256_000_000
