from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.points, self.head = nn.Linear(3, 8), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.points(x).relu().amax(1))
