"""The forms in which a repaired model comes back: a booster's file, a fairbench model, or a wrapper."""
