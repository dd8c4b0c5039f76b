"""The passes between Trainium's levels."""
