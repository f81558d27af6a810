"""The minimal attack of Kim, Hua, Nguyen and Yeung (ICCV 2021)."""
