-- How many of these migrations have been applied. Release 0.1.0 resets it when it adds its own functions, so each
-- migration must be safe to repeat.
ALTER TABLE tickonce_format ADD COLUMN IF NOT EXISTS migrations integer NOT NULL DEFAULT 1;
