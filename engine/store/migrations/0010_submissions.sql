-- The console's forms and buttons that have been sent, so that a repeat does nothing.
CREATE TABLE submissions (
    digest TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    -- The address to which the answer led, or '' if it led to none. NULL until it is answered.
    location TEXT
);
