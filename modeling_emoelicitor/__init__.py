"""EmoElicitor: replies that get the reaction you want."""
