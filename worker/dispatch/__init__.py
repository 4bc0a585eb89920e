"""Work that starts itself: firings are launched, and notifications sent."""
